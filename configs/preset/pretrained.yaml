# @package _global_
defaults:
  - override /augment: light
  - override /optimizer: adamw

epochs_for_an_hour: 2
encoder_lr_scale: 0.05
freeze: [encoder.convolutions]
optimizer:
  lr: 0.002
  weight_decay: 0.0
data:
  epochs: null
  batch_seconds: 12
