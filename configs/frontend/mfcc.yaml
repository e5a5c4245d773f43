_target_: asrkit.frontends.MFCC
sample_rate: 16000
num_ceps: 13
energy: false
deltas: 2
normalize: mean
