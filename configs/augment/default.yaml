speeds: [0.9, 1.0, 1.1]
freq_masks: 2
freq_width: 0.2
time_masks: 1.0
time_width: 0.15
freq_warp: 0.04
tract_warp: 0
colour: 0.25
noise: 0
non_speech: 0.02
