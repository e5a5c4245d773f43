# @package _global_
defaults:
  - override /encoder: conformer

name: ctc_conformer
