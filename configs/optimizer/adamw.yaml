_target_: torch.optim.AdamW
lr: 0.003
betas: [0.9, 0.98]
weight_decay: 0.05
fused: true
