"""Parts that the encoders share."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.frames import zero_padding


class Dropout(nn.Dropout):
    """Dropout with fast CPU masks, seeded from torch's generator. Torch's own masks take much of a training step."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((input.numel() + 3) // 4)
        draws = torch.from_numpy(bits.view(np.int16)[: input.numel()]).view(input.shape)
        threshold = min(round(self.p * 2**16) - 2**15, 2**15 - 2)
        # Arithmetic on integers is vectorised, while comparisons and casts from bool are not.
        keep = draws.clamp_(threshold, threshold + 1).sub_(threshold).to(input.dtype)
        return input * keep.mul_(1 / (1 - self.p))


class Subsampler(nn.Module):
    """(B, T, input_dim) -> (B, ceil(T / factor), output_dim) by strided convolution.

    Output frame `j` is centred on input frames `j * factor` to `(j + 1) * factor - 1`, so times stay true.

    Args:
        channels: if not 0, the convolution also slides along the features, with this many channels in each of two
            layers. That suits a spectrum, where a longer vocal tract shifts the pattern, and not cepstra.
    """

    def __init__(self, input_dim: int, output_dim: int, factor: int, channels: int = 0) -> None:
        super().__init__()
        if factor < 1:
            raise ValueError(f"subsampling must be at least 1, not {factor}.")
        self.factor, self.channels = factor, channels
        if channels:
            self.first = nn.Conv2d(1, channels, (factor + 2, 5), (factor, 2), (0, 2))
            self.second = nn.Conv2d(channels, channels, 3, (1, 2), 1)
        self.linear = nn.Linear(channels * ((input_dim + 3) // 4) if channels else input_dim * (factor + 2), output_dim)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = F.pad(zero_padding(x, lengths), (0, 0, 1, 1 + -x.shape[1] % self.factor))
        lengths = (lengths + self.factor - 1) // self.factor
        if not self.channels:
            return self.linear(x.unfold(1, self.factor + 2, self.factor).flatten(2)), lengths
        x = self.first(x[..., None].permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)  # Channels last in memory.
        x = self.second(zero_padding(x, lengths).permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)
        return self.linear(x.flatten(2)), lengths
