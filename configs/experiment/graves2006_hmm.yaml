# @package _global_
# Tied triphones on the features of graves2006, with no adaptation.
defaults:
  - override /frontend: mfcc_graves
  - override /encoder: null
  - override /head: gmm

name: graves2006_hmm
stages: [gmm_mono, gmm_tri, tune]
gmm:
  mono: {mixtures: 4, variance_floor: 0.1}
  tri: {adapt: false, spliced: false}
data: {timit_set: 61, timit_folded: false}
