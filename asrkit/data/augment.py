"""Augmentation. All chance comes in through arguments, so a batch is a pure function of seed, epoch and utterance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.data.audio import resample

MOST_MASKS = 64
KNOTS = 4
DRAWS = (3, MOST_MASKS, 2)  # A width and a place for each band and each stretch, and two numbers for each knot.


@dataclass(frozen=True)
class Augmentation:
    """Speed perturbation (Ko and others, 2015), SpecAugment (Park and others, 2019), and clips without speech.

    Attributes:
        speeds: each utterance is played at one of these, rounded to a hundredth.
        freq_masks, freq_width: how many bands are hidden, and their greatest share of the features.
        time_masks, time_width: how many stretches are hidden in a second, and their greatest length in seconds.
        freq_warp: the greatest share of a spectrum's width by which each part of it slides up or down.
        tract_warp: the greatest share by which the front end warps all frequencies, as for another vocal tract.
        colour: the deviation of a smooth curve that is added to every frame, as another microphone would.
        noise: the deviation of Gaussian noise that is added to the features.
        non_speech: how many clips of silence or noise are added with an empty transcript, as a share of the corpus.
    """

    speeds: Sequence[float] = (1.0,)
    freq_masks: int = 0
    freq_width: float = 0.2
    time_masks: float = 0.0
    time_width: float = 0.1
    freq_warp: float = 0.0
    tract_warp: float = 0.0
    colour: float = 0.0
    noise: float = 0.0
    non_speech: float = 0.0

    def __post_init__(self) -> None:
        if not self.speeds or not all(0.5 <= speed <= 2 for speed in self.speeds):
            raise ValueError(f"augment.speeds must list factors from 0.5 to 2, not {self.speeds}.")
        if not 0 <= self.tract_warp <= 0.6:
            raise ValueError(f"augment.tract_warp must be from 0 to 0.6, not {self.tract_warp}.")

    @property
    def changes_speech(self) -> bool:
        return set(self.speeds) != {1} or any(
            (self.freq_masks, self.time_masks, self.freq_warp, self.tract_warp, self.colour, self.noise)
        )

    def apply(self, x: Tensor, lengths: Tensor, draws: Tensor, step: float, is_spectrum: bool) -> Tensor:
        """Disturb normalised (B, T, D) features, `step` seconds apart, as (B, *DRAWS) uniform numbers say."""
        if is_spectrum and (self.freq_warp or self.colour):
            x = self._reshaped(x, draws[:, 2, :KNOTS].mT)
        if self.noise:  # As dropout does, it draws from the generator that each step seeds.
            x = x + self.noise * torch.randn_like(x)
        return self._masked(x, lengths, draws, step)

    def _reshaped(self, x: Tensor, draws: Tensor) -> Tensor:
        """Warp and colour spectra by smooth curves through (B, 2, KNOTS) numbers."""
        size = x.shape[2]
        slide, colour = F.interpolate(2 * draws - 1, size, mode="linear", align_corners=True).unbind(1)
        bins = torch.arange(size, device=x.device)
        sources = (bins + self.freq_warp * size * slide).clamp(0, size - 1)
        with torch.autocast(x.device.type, enabled=False):
            return torch.baddbmm(
                self.colour * 3**0.5 * colour[:, None], x, (1 - (bins[:, None] - sources[:, None]).abs()).relu()
            )

    def _masked(self, x: Tensor, lengths: Tensor, draws: Tensor, step: float) -> Tensor:
        dims = torch.full_like(lengths, x.shape[2])
        bands = _hidden(
            draws[:, 0, : self.freq_masks * (x.shape[2] > 1)], x.shape[2], dims, self.freq_width * dims
        ).any(1)
        most = min(MOST_MASKS, int(self.time_masks * step * x.shape[1]) + 1)
        widest = (lengths / 5).clamp(max=self.time_width / step)
        stretches = _hidden(draws[:, 1, :most], x.shape[1], lengths, widest)
        wanted = torch.arange(most, device=x.device) + 0.5 < self.time_masks * step * lengths[:, None]
        return x * ~(bands[:, None] | (stretches & wanted[..., None]).any(1)[..., None])


def _hidden(draws: Tensor, size: int, lengths: Tensor, widest: Tensor) -> Tensor:
    """(B, masks, size), true where each mask lies."""
    width = (draws[..., :1] * (widest[:, None, None] + 1)).floor()
    start = (draws[..., 1:] * (lengths[:, None, None] - width + 1)).floor()
    index = torch.arange(size, device=draws.device)
    return (index >= start) & (index < start + width)


def change_speed(wave: Tensor, speed: float) -> Tensor:
    """Play faster or slower, which moves pitch and formants too."""
    return resample(wave, round(100 * speed), 100, width=6)


def non_speech(size: int, rng: np.random.Generator) -> Tensor:
    """Digital silence, or steady noise of any level and colour, sometimes with a hum."""
    if rng.random() < 0.15:
        return torch.zeros(size)
    bins = np.arange(1, size // 2 + 2)
    spectrum = (rng.normal(size=len(bins)) + 1j * rng.normal(size=len(bins))) * bins ** -rng.uniform(-0.2, 1.1)
    wave = np.fft.irfft(spectrum, size)
    wave = wave / wave.std() + (rng.random() < 0.2) * 10 * rng.random() * np.sin(
        np.arange(size) * rng.uniform(0.02, 0.5)
    )
    return torch.from_numpy(wave * 10 ** rng.uniform(-4.5, -0.7)).float().clamp(-1, 1)
