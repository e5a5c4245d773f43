# @package _global_
defaults:
  - gmm_mono

name: gmm_tri
stages: [gmm_mono, gmm_tri, tune]
gmm:
  mono:  # only has to align
    iterations: 14
    mixtures: 4
