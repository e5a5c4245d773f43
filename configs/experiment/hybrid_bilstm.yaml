# @package _global_
defaults:
  - override /head: hybrid

name: hybrid_bilstm
stages: [gmm_mono, gmm_tri, hybrid, tune]
epoch_scale: 0.5
gmm:  # only has to align, and to tie the states
  mono:
    iterations: 14
    mixtures: 4
  tri:
    iterations: 12
    mixtures: 4
