name: fsdd
epochs: 30
batch_seconds: 10
