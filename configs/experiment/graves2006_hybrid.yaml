# @package _global_
# The network of graves2006 as a hybrid. It learns from the corpus's phone times, or with hybrid.start=gmm from a GMM.
defaults:
  - graves2006
  - override /head: hybrid
  - override /decoder: auto

name: graves2006_hybrid
stages: [gmm_mono, hybrid, tune]
hybrid: {start: labels, frame_ms: 5}
