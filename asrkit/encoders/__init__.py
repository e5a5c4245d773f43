"""Encoders: `(x, lengths) -> (x, lengths)`, with the attributes `output_dim` and `subsampling`."""

from asrkit.encoders.bilstm import BiLSTM
from asrkit.encoders.conformer import Conformer
from asrkit.encoders.projection import Projection

__all__ = ["BiLSTM", "Conformer", "Projection"]
