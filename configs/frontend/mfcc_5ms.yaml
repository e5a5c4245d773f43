_target_: asrkit.frontends.MFCC
sample_rate: 16000
window_ms: 20
hop_ms: 5
num_ceps: 13
energy: true
deltas: 2
normalize: utterance
