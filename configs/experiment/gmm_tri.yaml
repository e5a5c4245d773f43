# @package _global_
defaults:
  - gmm_mono

name: gmm_tri
stages: [gmm_mono, gmm_tri, tune]
frontend:
  num_ceps: 13
gmm:
  mono:  # only has to align
    iterations: 18
    mixtures: 4
    variance_floor: 0.1
