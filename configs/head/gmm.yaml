_target_: asrkit.heads.GMM
