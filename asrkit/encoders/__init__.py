"""Encoders: `(x, lengths) -> (x, lengths)`, with the attributes `output_dim` and `subsampling`."""

from asrkit.encoders.bilstm import BiLSTM
from asrkit.encoders.conformer import Conformer

__all__ = ["BiLSTM", "Conformer"]
