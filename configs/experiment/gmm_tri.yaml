# @package _global_
defaults:
  - gmm_mono

name: gmm_tri
stages: [gmm_mono, gmm_tri, tune]
frontend:
  num_ceps: 13
gmm:
  growth: [0.15, 0.75]
  refits: 0
  mono:  # only has to align
    iterations: 14
    mixtures: 4
    variance_floor: 0.1
