csv: true
tensorboard: true
others: []  # further Lightning loggers, each with a _target_
