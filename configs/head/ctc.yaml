_target_: asrkit.heads.CTC
