# @package _global_
defaults:
  - override /encoder: conformer

name: ctc_conformer
optimizer:
  lr: 0.005
