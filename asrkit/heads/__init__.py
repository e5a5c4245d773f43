"""Heads: (B, T, input_dim) to (B, T, output_dim) natural-log frame scores."""

from asrkit.heads.ctc import CTC
from asrkit.heads.hmm import GMM, HMM, Hybrid
from asrkit.heads.templates import Templates

__all__ = ["CTC", "GMM", "HMM", "Hybrid", "Templates"]
