# @package _global_
defaults:
  - override /head: hybrid

name: hybrid_bilstm
stages: [gmm_mono, gmm_tri, hybrid, tune]
epoch_scale: 0.6
gmm:  # only has to align, and to tie the states
  growth: [0.3, 0.8]
  refits: 2
  mono:
    iterations: 18
    mixtures: 4
    variance_floor: 0.1
  tri:
    iterations: 14
    mixtures: 4
