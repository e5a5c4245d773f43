"""Encoders: `(x, lengths) -> (x, lengths)`, with the attributes `output_dim` and `subsampling`."""

from asrkit.encoders.bilstm import BiLSTM
from asrkit.encoders.conformer import Conformer
from asrkit.encoders.projection import Projection
from asrkit.encoders.wav2vec2 import Wav2Vec2
from asrkit.encoders.whisper import Whisper

__all__ = ["BiLSTM", "Conformer", "Projection", "Wav2Vec2", "Whisper"]
