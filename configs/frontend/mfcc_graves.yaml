# 12 MFCCs from 26 filters, the log energy, and their first differences.
_target_: asrkit.frontends.MFCC
sample_rate: 16000
window_ms: 10
hop_ms: 5
num_mels: 26
num_ceps: 13
energy: true
deltas: 1
normalize: corpus
