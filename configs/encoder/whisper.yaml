_target_: asrkit.encoders.Whisper
pretrained: openai/whisper-base
