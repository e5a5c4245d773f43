defaults:
  - light

speeds: [1.0]
time_masks: 0
