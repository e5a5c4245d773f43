_target_: asrkit.training.muon.Muon
lr: 0.004
betas: [0.9, 0.98]
weight_decay: 0.2
fused: true
