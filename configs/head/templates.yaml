_target_: asrkit.heads.Templates
