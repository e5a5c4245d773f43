# @package _global_
# The model's parts, and so the stages, are those of init_from.
defaults:
  - override /frontend: null
  - override /encoder: null
  - override /head: null

name: finetune
stages: null
