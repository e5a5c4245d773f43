"""Front ends that model each frame's spectral envelope: by its cepstrum, by poles, or by poles and zeros."""

from typing import Any

import torch
from torch import Tensor

from asrkit.frontends.cepstrum import lifter, log_power, real_cepstrum
from asrkit.frontends.mel import MelFrontend
from asrkit.frontends.prediction import arma, lpc


class _Envelope(MelFrontend):
    """The log envelope at `num_mels` mel-spaced frequencies, or with `num_ceps` its first cepstral coefficients."""

    def __init__(self, num_mels: int = 40, num_ceps: int = 0, **options: Any) -> None:
        super().__init__(num_ceps or num_mels, num_mels, **options)
        self.check_order("num_ceps", num_ceps, 0)
        self.num_ceps, self.can_warp = num_ceps, not num_ceps
        self.is_spectrum = self.output_dim == num_mels and not num_ceps

    def check_order(self, name: str, value: int, least: int = 1) -> None:
        if not least <= value <= min(self.size // 2, 256):
            raise ValueError(f"{name}={value} must lie between {least} and {min(self.size // 2, 256)}.")

    def envelope(self, frames: Tensor) -> Tensor:
        """(N, size) raw frames to (N, fft_size / 2 + 1) natural-log powers."""
        raise NotImplementedError

    def describe(self, frames: Tensor, warps: Tensor | None = None) -> Tensor:
        envelope = self.envelope(frames)
        if self.num_ceps:
            return torch.fft.irfft(envelope / 2)[:, : self.num_ceps]
        return self.filtered(envelope, warps) / self.filters.sum(0)


class Cepstrum(_Envelope):
    """The envelope from the quefrencies below `cutoff_ms`, which must be less than the shortest pitch period."""

    def __init__(self, cutoff_ms: float = 2.0, **options: Any) -> None:
        super().__init__(**options)
        self.cutoff = round(cutoff_ms * self.sample_rate / 1000)
        self.check_order("cutoff_ms in samples", self.cutoff)

    def cepstrum(self, frames: Tensor) -> Tensor:
        return real_cepstrum(self.windowed(frames, self.fft_size), self.fft_size, self.floor)

    def envelope(self, frames: Tensor) -> Tensor:
        return lifter(self.cepstrum(frames), self.cutoff)[0]


class LPC(_Envelope):
    """The all-pole envelope. The default `order` is two for each kilohertz of bandwidth, and four more."""

    def __init__(self, order: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.order = self.sample_rate // 1000 + 4 if order is None else order
        self.check_order("order", self.order)

    def envelope(self, frames: Tensor) -> Tensor:
        a, gain = (x.to(frames.dtype) for x in lpc(self.windowed(frames, self.size), self.order, self.floor))
        return gain.log()[:, None] - log_power(a, self.fft_size)


class ARMA(Cepstrum):
    """The pole-zero envelope that fits the cepstral one. By default it has as many numbers as `LPC`."""

    def __init__(
        self, poles: int | None = None, zeros: int = 6, iterations: int = 2, cutoff_ms: float = 3.0, **options: Any
    ) -> None:
        super().__init__(cutoff_ms, **options)
        self.poles = max(2, self.sample_rate // 1000 - 2) if poles is None else poles
        self.zeros, self.iterations = zeros, iterations
        for name in ("poles", "zeros", "iterations"):
            self.check_order(name, getattr(self, name))

    def envelope(self, frames: Tensor) -> Tensor:
        b, a = arma(cepstrum := self.cepstrum(frames), self.poles, self.zeros, self.cutoff, self.iterations)
        shape = log_power(b, self.fft_size, 1e-6) - log_power(a, self.fft_size, 1e-6)
        return shape - shape.mean(1, keepdim=True) + 2 * cepstrum[:, :1]
