kind: bpe
vocab_size: 128
