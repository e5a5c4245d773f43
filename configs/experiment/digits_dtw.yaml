# @package _global_
defaults:
  - override /frontend: mfcc_digits
  - override /encoder: null
  - override /head: templates
  - override /decoder: one_pass

name: digits_dtw
stages: [templates, tune]
join_words: 1
frontend:
  deltas: 1
