"""Heads: (B, T, input_dim) to (B, T, output_dim) natural-log frame scores."""

from asrkit.heads.ctc import CTC

__all__ = ["CTC"]
