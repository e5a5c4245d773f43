_target_: asrkit.encoders.BiLSTM
hidden_dim: ${size.bilstm.hidden_dim}
num_layers: ${size.bilstm.num_layers}
dropout: 0.2
subsampling: 3
channels: 32
