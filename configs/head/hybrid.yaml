_target_: asrkit.heads.Hybrid
prior_scale: 1.0
