_target_: asrkit.frontends.ARMA
sample_rate: 16000
num_mels: 40
num_ceps: 0  # in place of the envelope
normalize: mean
