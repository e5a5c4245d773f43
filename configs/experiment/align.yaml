# @package _global_
defaults:
  - override /frontend: mfcc_5ms
  - override /encoder: null
  - override /head: hybrid  # if an encoder is chosen

name: align
stages: [aligner, refine]
gmm:
  growth: [0.35, 0.85]
  refits: 2
  frames_per_gaussian: 300
  mono:
    iterations: 20
    mixtures: 4
    variance_floor: 0.1
hybrid:
  frame_ms: 5
  realign: []
