"""Log-mel energies and mel-frequency cepstral coefficients, as Kaldi defines them."""

import math
from typing import Any

import torch
from torch import Tensor

from asrkit.frontends.base import FULL_SCALE, Frontend


def mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)


def mel_filters(num_mels: int, fft_size: int, sample_rate: int, low_hz: float, high_hz: float) -> Tensor:
    """(bins, num_mels) triangles. They are straight on the mel scale; torchaudio's are straight in hertz."""
    if not 0 <= low_hz < high_hz <= sample_rate / 2:
        raise ValueError(f"low_hz={low_hz} and high_hz={high_hz} must rise within 0 to {sample_rate / 2:g} Hz.")
    low, high = mel(torch.tensor([low_hz, high_hz], dtype=torch.float64))
    places = (mel(torch.fft.rfftfreq(fft_size, 1 / sample_rate, dtype=torch.float64)) - low) / (high - low)
    filters = (1 - (places[:, None] * (num_mels + 1) - torch.arange(1, num_mels + 1)).abs()).clamp(min=0)
    if num_mels < 1 or (filters.sum(0) == 0).any():
        raise ValueError(f"num_mels={num_mels} leaves a filter empty. Use fewer filters or a longer window_ms.")
    return filters.float()


class _MelFrontend(Frontend):
    filters: Tensor

    def __init__(
        self,
        static_dim: int,
        num_mels: int,
        low_hz: float = 20.0,
        high_hz: float | None = None,
        floor: float = 1.0,
        **framing: Any,
    ) -> None:
        super().__init__(static_dim, **framing)
        self.floor, self.fft_size = floor, 1 << (self.size - 1).bit_length()
        filters = mel_filters(num_mels, self.fft_size, self.sample_rate, low_hz, high_hz or self.sample_rate / 2)
        # A row for each real and imaginary part, so that the product with the filters adds their squares.
        self.register_buffer("filters", filters.repeat_interleave(2, 0), persistent=False)

    def log_mel(self, frames: Tensor) -> Tensor:
        spectrum = torch.view_as_real(torch.fft.rfft(self.windowed(frames, self.fft_size)))
        squares = spectrum.flatten(1).square_()  # This has a gradient at zero, unlike `abs`.
        return (squares @ self.filters.to(frames.dtype)).clamp(min=self.floor).log()

    def log_energy(self, frames: Tensor) -> Tensor:
        """(N, 1), taken before pre-emphasis and the window."""
        frames = frames - frames.mean(-1, keepdim=True) if self.remove_dc else frames
        return (frames.norm(dim=1, keepdim=True) * FULL_SCALE).square().clamp(min=self.floor).log()


class LogMel(_MelFrontend):
    """The log energy in each of `num_mels` filters, after the frame's own log energy if `energy` is set.

    Args:
        low_hz, high_hz: the range of the filters. The default top is the Nyquist frequency.
        floor: the least energy, on the 16-bit scale. The default of 1 is HTK's, about the level of rounding noise,
            so that digital silence is no outlier. Kaldi's is 1.19e-7.
        options: those, and the arguments of `Frontend`.
    """

    def __init__(self, num_mels: int = 40, energy: bool = False, **options: Any) -> None:
        super().__init__(num_mels + energy, num_mels, **options)
        self.energy, self.is_spectrum = energy, not (energy or self.deltas)

    def describe(self, frames: Tensor) -> Tensor:
        return torch.cat([self.log_energy(frames), self.log_mel(frames)], -1) if self.energy else self.log_mel(frames)


class MFCC(_MelFrontend):
    """The first `num_ceps` cosine coefficients of the log-mel energies. The other options are those of `LogMel`.

    Args:
        lifter: the length of the sine that evens out the coefficients' sizes, or 0 for none.
        energy: put the frame's log energy in place of coefficient 0.
    """

    cosines: Tensor

    def __init__(
        self, num_ceps: int = 13, num_mels: int = 23, lifter: float = 22.0, energy: bool = True, **options: Any
    ) -> None:
        super().__init__(num_ceps, num_mels, **options)
        if not 0 < num_ceps <= num_mels:
            raise ValueError(f"num_ceps={num_ceps} must lie between 1 and num_mels={num_mels}.")
        from torchaudio.functional import create_dct

        self.energy = energy
        lift = 1 + lifter / 2 * torch.sin(math.pi * torch.arange(num_ceps) / lifter) if lifter else 1
        self.register_buffer("cosines", create_dct(num_ceps, num_mels, "ortho") * lift, persistent=False)

    def describe(self, frames: Tensor) -> Tensor:
        cepstra = self.log_mel(frames) @ self.cosines.to(frames.dtype)
        return torch.cat([self.log_energy(frames), cepstra[:, 1:]], -1) if self.energy else cepstra
