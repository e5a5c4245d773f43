name: fsdd
held_out: null  # a speaker to test on, in place of takes 0 to 4
epochs: 30
batch_seconds: 10
