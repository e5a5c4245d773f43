_target_: asrkit.frontends.Learned
sample_rate: 16000
num_filters: 40
spacing: mel
normalize: mean
