_target_: asrkit.frontends.Waveform
sample_rate: 16000
normalize: true
