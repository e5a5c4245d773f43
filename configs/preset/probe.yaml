# @package _global_
# A head on a learned mix of a frozen pretrained encoder's layers.
defaults:
  - override /augment: none
  - override /optimizer: adamw

epochs_for_an_hour: 4
encoder_lr_scale: 0.01  # should it be thawed
freeze: [encoder]
encoder:
  layer: mix
optimizer:
  lr: 0.01
data:
  epochs: null
  batch_seconds: 12
