"""A filterbank that learns where to listen."""

from typing import Any

import torch
from torch import Tensor, nn

from asrkit.frontends.mel import MelFrontend, mel

PACE = 0.3  # The parameters are scaled by this, so that the filters move more slowly than the network's weights.
SPACINGS = ("mel", "linear", "random")


class Learned(MelFrontend):
    """The log energy of the waveform in `num_filters` Gabor band-pass filters, each with its own centre and width.

    By Parseval's theorem a filtered frame's energy follows from its spectrum, so this costs no more than `LogMel`.

    Args:
        spacing: where the centres start: `mel`, `linear` or `random`.
    """

    start: Tensor

    def __init__(self, num_filters: int = 40, spacing: str = "mel", **options: Any) -> None:
        if spacing not in SPACINGS:
            raise ValueError(f"spacing must be one of {', '.join(SPACINGS)}, not {spacing!r}.")
        super().__init__(num_filters, 1, **options)
        if not 1 <= num_filters <= self.fft_size // 2:
            raise ValueError(f"num_filters={num_filters} must lie between 1 and {self.fft_size // 2}.")
        self.is_spectrum = self.output_dim == num_filters
        steps = torch.linspace(0, 1, num_filters + 2)
        if spacing == "random":
            steps[1:-1] = (0.01 + 0.98 * torch.rand(num_filters)).sort().values
        low, high = torch.tensor([self.low_hz, self.high_hz])
        edges = 700 * (mel(low).lerp(mel(high), steps) / 1127).expm1() if spacing == "mel" else low.lerp(high, steps)
        # As wide as a triangle between its neighbours.
        self.register_buffer("start", torch.stack([edges[1:-1], (edges[2:] - edges[:-2]) / 24**0.5]))
        self.moves = nn.Parameter(torch.zeros(2 * num_filters))

    def bands(self) -> tuple[Tensor, Tensor]:
        """Each filter's centre and standard deviation in Hz. None can leave the spectrum or fall between bins."""
        nyquist, (shifts, stretches) = self.sample_rate / 2, (PACE * self.moves).chunk(2)
        widths = (self.start[1] * stretches.exp()).clamp(min=nyquist / self.fft_size)
        return nyquist * ((self.start[0] / nyquist).logit() + shifts).sigmoid(), widths

    def responses(self, hertz: Tensor) -> Tensor:
        centres, widths = self.bands()
        return (-0.5 * ((hertz[..., None] - centres) / widths).square()).clamp(min=-30).exp()

    def filterbank(self) -> Tensor:
        return self.responses(self.hertz)

    def describe(self, frames: Tensor, warps: Tensor | None = None) -> Tensor:
        return self.log_mel(frames, warps)
