"""Word templates for dynamic time warping, as a head."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn


class Templates(nn.Module):
    """Minus the Euclidean distance from each frame to every frame of every template.

    Args:
        tokens, lengths: each template's word and number of frames. Token 0 has one, whose frames are kinds of pause.
    """

    scale = 1.0
    frames: Tensor

    def __init__(self, input_dim: int, tokens: Sequence[int], lengths: Sequence[int]) -> None:
        super().__init__()
        self.tokens, self.edges = list(tokens), [0, *accumulate(lengths)]
        self.output_dim = self.edges[-1]
        self.register_buffer("frames", torch.zeros(self.output_dim, input_dim))

    @property
    def owners(self) -> np.ndarray:
        """The token of each output."""
        return np.repeat(self.tokens, np.diff(self.edges))

    def columns(self, token: int) -> list[range]:
        """The outputs of each of a word's templates."""
        return [range(*self.edges[index : index + 2]) for index, own in enumerate(self.tokens) if own == token]

    def forward(self, x: Tensor) -> Tensor:
        return -torch.cdist(x.flatten(0, 1).to(self.frames.dtype), self.frames).unflatten(0, x.shape[:2])
