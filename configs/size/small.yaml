# For up to a few hours of speech, and for a CPU.
bilstm: {hidden_dim: 128, num_layers: 3}
conformer: {hidden_dim: 96, num_layers: 4, ffn_dim: 192, kernel_size: 21, context: 16}
frames_per_state: 250
