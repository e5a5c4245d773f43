"""Front ends: `(waves, lengths) -> (features, lengths)`, batched and differentiable."""

from asrkit.frontends.base import Frontend
from asrkit.frontends.mel import MFCC, LogMel
from asrkit.frontends.waveform import Waveform

__all__ = ["MFCC", "Frontend", "LogMel", "Waveform"]
