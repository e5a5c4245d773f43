# @package _global_
defaults:
  - override /frontend: mfcc_digits
  - override /encoder: null
  - override /head: gmm
  - override /decoder: one_pass

name: digits_hmm
stages: [gmm_mono, tune]
lexicon: words
join_words: true
decoder:
  lm_order: 1
gmm:
  states: 5
  growth: [0.35, 0.85]
  refits: 2
  mono:
    mixtures: 8
    variance_floor: 0.2
