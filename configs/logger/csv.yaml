csv: true
tensorboard: false
others: []
