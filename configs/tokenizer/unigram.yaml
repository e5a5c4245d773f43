kind: unigram
vocab_size: 128
