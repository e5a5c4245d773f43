# @package _global_
defaults:
  - override /frontend: mfcc
  - override /encoder: null
  - override /head: gmm

name: gmm_mono
stages: [gmm_mono, tune]
frontend:
  normalize: speaker
  num_ceps: 11  # the higher ones tell more of the speaker than of the phone
gmm:
  growth: [0.35, 0.85]
  refits: 2
