# @package _global_
defaults:
  - override /frontend: waveform
  - override /preset: pretrained

encoder:
  _target_: asrkit.encoders.Whisper
  pretrained: openai/whisper-base
  layer: null  # the last; or a number from 1; or mix
frontend:
  normalize: false
