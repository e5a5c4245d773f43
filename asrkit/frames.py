"""Masks over padded batches, and the map from frames to seconds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Clock:
    """Frame `i` stands for the time from `offset + i * step` to one step later, centred on its analysis window."""

    step: float
    offset: float = 0.0

    def subsampled(self, factor: float, offset: float = 0.0) -> "Clock":
        """For frames `factor` times as long that begin `offset` of these frames later."""
        return Clock(self.step * factor, self.seconds(offset))

    def seconds(self, frame: float) -> float:
        return self.offset + frame * self.step

    def middles(self, count: int) -> np.ndarray:
        """The seconds at the middle of each of the first `count` frames."""
        return self.seconds(0.5) + self.step * np.arange(count)


def valid_mask(lengths: Tensor, size: int) -> Tensor:
    """(B, size), true inside each row's length."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def zero_padding(x: Tensor, lengths: Tensor) -> Tensor:
    """Put zeros in the padding of (B, T, ...), which may hold anything, even NaN."""
    valid = valid_mask(lengths.to(x.device), x.shape[1])
    return torch.where(valid.view(*valid.shape, *[1] * (x.ndim - 2)), x, 0)


def take_frames(x: Tensor, index: Tensor) -> Tensor:
    """From (B, T, D) take frame `index[b, i]` of each row: (B, I, D). Several times faster than `gather` on a CPU."""
    rows = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
    return x.flatten(0, 1).index_select(0, (index + rows).flatten()).view(*index.shape, -1)


def shifted(x: Tensor, lengths: Tensor, by: int) -> Tensor:
    """Frame `t + by` of (B, T, D), where each row repeats its own first and last frames."""
    index = (torch.arange(x.shape[1], device=x.device) + by).minimum(lengths[:, None] - 1).clamp(min=0)
    return take_frames(x, index)
