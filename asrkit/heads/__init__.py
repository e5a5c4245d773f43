"""Heads: (B, T, input_dim) to (B, T, output_dim) natural-log frame scores."""

from asrkit.heads.ctc import CTC
from asrkit.heads.hmm import GMM, HMM, Hybrid

__all__ = ["CTC", "GMM", "HMM", "Hybrid"]
