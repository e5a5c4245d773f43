_target_: asrkit.frontends.LogMel
sample_rate: 16000
num_mels: 40
normalize: mean
