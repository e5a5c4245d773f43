# Without pre-emphasis, the floor hides faint hiss, which tells of the room and not of the word.
_target_: asrkit.frontends.MFCC
sample_rate: 8000
num_ceps: 11
num_mels: 18
low_hz: 100
high_hz: 3600
preemphasis: 0
energy: false
level: true
floor: 3.0e+6
deltas: 2
normalize: local
