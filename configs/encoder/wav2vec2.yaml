# @package _global_
defaults:
  - override /frontend: waveform
  - override /preset: pretrained

encoder:
  _target_: asrkit.encoders.Wav2Vec2
  pretrained: facebook/wav2vec2-base-960h
  layer: null  # the last; or a number from 1; or mix
