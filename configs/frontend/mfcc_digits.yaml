# No mean is taken from the utterance: that of a single word would differ from that of a string.
_target_: asrkit.frontends.MFCC
sample_rate: 8000
num_ceps: 11
num_mels: 23
low_hz: 100
energy: false
level: true
floor: 1.0e+6
deltas: 2
normalize: corpus
