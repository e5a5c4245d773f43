defaults:
  - override /size@_global_.size: full

name: timit
test_set: core  # or complete
timit_set: 48  # the labels to train on: 61, 48 or 39
