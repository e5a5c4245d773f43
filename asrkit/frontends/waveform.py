"""The samples themselves, for encoders that bring their own first layers."""

import torch
from torch import Tensor, nn

from asrkit.frames import Clock, zero_padding


class Waveform(nn.Module):
    """(B, samples) to (B, samples, 1), each utterance with zero mean and unit variance if `normalize`."""

    output_dim = 1

    def __init__(self, sample_rate: int = 16000, normalize: bool = True) -> None:
        super().__init__()
        self.sample_rate, self.normalize, self.clock = sample_rate, normalize, Clock(1 / sample_rate)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths

    def forward(self, waves: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        lengths = lengths.to(waves.device)
        x = zero_padding(waves.to(torch.promote_types(waves.dtype, torch.float32)), lengths)
        if self.normalize:
            x = zero_padding(x - (x.sum(1) / lengths)[:, None], lengths)
            x = x * (x.square().sum(1) / lengths + 1e-7).rsqrt()[:, None]
        return x[..., None], lengths
