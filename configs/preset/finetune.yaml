# @package _global_
epochs_for_an_hour: 20
encoder_lr_scale: 0.5
freeze: []
data:
  epochs: null
