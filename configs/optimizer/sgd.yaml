_target_: torch.optim.SGD
lr: 0.05
momentum: 0.9
