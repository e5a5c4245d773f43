_target_: asrkit.encoders.Wav2Vec2
pretrained: facebook/wav2vec2-base-960h
