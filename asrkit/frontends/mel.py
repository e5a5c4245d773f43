"""Log-mel energies and mel-frequency cepstral coefficients, as Kaldi defines them."""

import math
from typing import Any

import torch
from torch import Tensor

from asrkit.frontends.base import FULL_SCALE, Frontend

KNEE = 0.85  # Of the Nyquist frequency.


def mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)


def unwarped(hertz: Tensor, warps: Tensor, nyquist: float) -> Tensor:
    """Where a speaker's frequencies would lie for a vocal tract `warps` times as long. The two broadcast.

    Up to a knee they are divided by the warp. From there a second line leads to the Nyquist frequency, which stays.
    """
    knee = KNEE * nyquist * warps.clamp(max=1)
    above = nyquist - (nyquist - hertz) * (nyquist - knee / warps) / (nyquist - knee)
    return torch.where(hertz <= knee, hertz / warps, above)


class MelFrontend(Frontend):
    """A front end over a bank of filters on the spectrum, which can be warped for each utterance."""

    can_warp = True
    hertz: Tensor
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
        self.floor, self.fft_size, nyquist = float(floor), 1 << (self.size - 1).bit_length(), self.sample_rate / 2
        self.num_mels, self.low_hz, self.high_hz = num_mels, float(low_hz), float(high_hz or nyquist)
        if not 0 <= low_hz < self.high_hz <= nyquist:
            raise ValueError(f"low_hz={low_hz} and high_hz={self.high_hz:g} must rise within 0 to {nyquist:g} Hz.")
        hertz = torch.fft.rfftfreq(self.fft_size, 1 / self.sample_rate, dtype=torch.float64)
        if not 1 <= num_mels <= self.fft_size or ((filters := MelFrontend.responses(self, hertz)).sum(0) == 0).any():
            raise ValueError(f"num_mels={num_mels} leaves a filter empty. Use fewer filters or a longer window_ms.")
        self.register_buffer("hertz", hertz.float(), persistent=False)
        self.register_buffer("filters", filters.float(), persistent=False)

    def responses(self, hertz: Tensor) -> Tensor:
        """(..., num_mels) triangles. They are straight on the mel scale; torchaudio's are straight in hertz."""
        low, high = mel(hertz.new_tensor([self.low_hz, self.high_hz]))
        places = (mel(hertz) - low) / (high - low) * (self.num_mels + 1)
        return (1 - (places[..., None] - torch.arange(1, self.num_mels + 1, device=hertz.device)).abs()).clamp(min=0)

    def filterbank(self) -> Tensor:
        """(bins, filters) without a warp."""
        return self.filters

    def warped_filters(self, warps: Tensor) -> Tensor:
        """(B, bins, filters). Each keeps its area, so that a flat spectrum looks the same under any warp."""
        filters = self.responses(unwarped(self.hertz, warps[:, None], self.sample_rate / 2))
        return filters * self.filterbank().sum(0) / filters.sum(1, keepdim=True).clamp(min=1e-6)

    def filtered(self, spectra: Tensor, warps: Tensor | None, repeats: int = 1) -> Tensor:
        """(N, bins * repeats) to (N, filters). With (B,) `warps`, the rows are B utterances of equal length."""
        filters = self.filterbank() if warps is None else self.warped_filters(warps).squeeze(0)
        filters = filters.to(spectra.dtype).repeat_interleave(repeats, -2)
        return (spectra.unflatten(0, (*filters.shape[:-2], -1)) @ filters).flatten(0, -2)

    def log_mel(self, frames: Tensor, warps: Tensor | None) -> Tensor:
        spectrum = torch.view_as_real(torch.fft.rfft(self.windowed(frames, self.fft_size)))
        squares = spectrum.flatten(1).square_()  # This has a gradient at zero, unlike `abs`.
        return self.filtered(squares, warps, 2).clamp(min=self.floor).log()  # It adds each bin's two squares.

    def log_energy(self, frames: Tensor) -> Tensor:
        """(N, 1), taken before pre-emphasis and the window."""
        frames = frames - frames.mean(-1, keepdim=True) if self.remove_dc else frames
        return (frames.norm(dim=1, keepdim=True) * FULL_SCALE).square().clamp(min=self.floor).log()


class LogMel(MelFrontend):
    """The log energy in each of `num_mels` filters, after the frame's own log energy if `energy` is set.

    Args:
        low_hz, high_hz: the range of the filters. The default top is the Nyquist frequency.
        floor: the least energy, on the 16-bit scale. The default of 1 is HTK's, about the level of rounding noise,
            so that digital silence is no outlier. Kaldi's is 1.19e-7.
        options: those, and the arguments of `Frontend`.
    """

    def __init__(self, num_mels: int = 40, energy: bool = False, **options: Any) -> None:
        super().__init__(num_mels + energy, num_mels, **options)
        self.energy, self.is_spectrum = energy, self.output_dim == num_mels

    def describe(self, frames: Tensor, warps: Tensor | None = None) -> Tensor:
        energies = self.log_mel(frames, warps)
        return torch.cat([self.log_energy(frames), energies], -1) if self.energy else energies


class MFCC(MelFrontend):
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
        self.energy = energy
        lift = 1 + lifter / 2 * torch.sin(math.pi * torch.arange(num_ceps) / lifter) if lifter else 1
        cosines = (math.pi / num_mels * (torch.arange(num_mels)[:, None] + 0.5).double() * torch.arange(num_ceps)).cos()
        self.register_buffer("cosines", (cosines / cosines.norm(dim=0)).float() * lift, persistent=False)

    def describe(self, frames: Tensor, warps: Tensor | None = None) -> Tensor:
        cepstra = self.log_mel(frames, warps) @ self.cosines.to(frames.dtype)
        return torch.cat([self.log_energy(frames), cepstra[:, 1:]], -1) if self.energy else cepstra
