_target_: asrkit.encoders.BiLSTM
hidden_dim: 100
num_layers: 1
dropout: 0.0
residual: false
