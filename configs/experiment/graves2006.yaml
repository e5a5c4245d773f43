# @package _global_
# Graves, Fernández, Gomez and Schmidhuber (2006). docs/recipes.md lists the departures from the paper.
defaults:
  - override /frontend: mfcc_graves
  - override /augment: none
  - override /optimizer: adamw
  - override /encoder: bilstm_graves
  - override /decoder: prefix

name: graves2006
augment: {noise: 0.6, non_speech: 0}
optimizer: {lr: 0.01, weight_decay: 0.0}
data: {timit_set: 61, timit_folded: false}
