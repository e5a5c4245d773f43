name: synthetic
speakers: 80  # in train; dev and test have a fifth as many
utterances: 10  # for each speaker
epochs: 12
batch_seconds: 20
