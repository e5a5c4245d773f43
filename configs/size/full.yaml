# Published sizes, whose results here are not measured: the 5 x 250 cells of Graves and others (2013), the small
# conformer of Gulati and others (2020), and as many of Kaldi's 2,500 tied states as TIMIT can fill.
bilstm: {hidden_dim: 250, num_layers: 5}
conformer: {hidden_dim: 144, num_layers: 16, ffn_dim: 576, kernel_size: 31, context: null}
frames_per_state: 100
