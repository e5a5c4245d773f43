name: timit_sample
timit_set: 39  # the labels to train on: 61, 48 or 39
batch_seconds: 12
