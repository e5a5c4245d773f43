_target_: asrkit.training.muon.Muon
lr: 0.003
betas: [0.9, 0.98]
weight_decay: 0.1
fused: true
