_target_: asrkit.encoders.BiLSTM
hidden_dim: 128
num_layers: 3
dropout: 0.2
subsampling: 3
channels: 32
