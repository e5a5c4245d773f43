# Each split is one folder of the corpus, or a list of them.
defaults:
  - override /size@_global_.size: full

name: librispeech
train: train-clean-100
dev: dev-clean
test: test-clean
batch_seconds: 200
