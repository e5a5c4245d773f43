# @package _global_
defaults:
  - override /frontend: mfcc_digits
  - override /encoder: null
  - override /head: gmm
  - override /decoder: one_pass

name: digits_hmm
stages: [gmm_mono, tune]
lexicon: words
join_words: 1
decoder:
  lm_order: 1
  bonus: -30  # New speakers need more of a penalty than a dev set of known ones shows.
gmm:
  states: 5
  growth: [0.35, 0.85]
  refits: 2
  mono:
    iterations: 12
    mixtures: 16
    variance_floor: 0.25
    adapt: true
