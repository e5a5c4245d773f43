"""Front ends: `(waves, lengths) -> (features, lengths)`, batched and differentiable."""

from asrkit.frontends.base import Frontend
from asrkit.frontends.cepstrum import cepstral_pitch, lifter, real_cepstrum
from asrkit.frontends.envelopes import ARMA, LPC, Cepstrum
from asrkit.frontends.learned import Learned
from asrkit.frontends.mel import MFCC, LogMel
from asrkit.frontends.prediction import arma, lpc
from asrkit.frontends.waveform import Waveform

__all__ = [
    "ARMA",
    "LPC",
    "MFCC",
    "Cepstrum",
    "Frontend",
    "Learned",
    "LogMel",
    "Waveform",
    "arma",
    "cepstral_pitch",
    "lifter",
    "lpc",
    "real_cepstrum",
]
