defaults:
  - default

freq_masks: 0
time_masks: 0.3
freq_warp: 0
colour: 0
