# @package _global_
defaults:
  - hybrid_bilstm
  - override /encoder: conformer

name: hybrid_conformer
