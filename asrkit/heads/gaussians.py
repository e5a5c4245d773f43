"""Mixtures of diagonal Gaussians, one for each HMM state.

A frame is expanded to `[x ** 2, x, 1]`. A Gaussian's log density is then a dot product with its row of the table, and
its statistics are a weighted sum of such frames.
"""

import math

import torch
from torch import Tensor, nn

from asrkit.kernels.threads import map_threads

UNUSED = -1e30  # The log weight of an empty place in a mixture. Minus infinity would give NaN in a product.
SPLIT_SHIFT = 0.2  # Standard deviations by which each half of a split Gaussian moves.
BLOCK = 1 << 17  # Densities that a CPU takes at a time, so that they stay in its cache.


def expanded(x: Tensor) -> Tensor:
    return torch.cat([x * x, x, torch.ones_like(x[..., :1])], -1)


class Gaussians(nn.Module):
    """(V, M, D) `means` and `variances`, and (V, M) `weights`, which are zero for unused places."""

    means: Tensor
    variances: Tensor
    weights: Tensor

    def __init__(self, dim: int, states: int, mixtures: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(states, mixtures, dim))
        self.register_buffer("variances", torch.ones(states, mixtures, dim))
        self.register_buffer("weights", torch.eye(1, mixtures).repeat(states, 1))

    def table(self) -> Tensor:
        """(V, M, 2 D + 1), without the last places if no state uses them."""
        used = int(self.weights.any(0).nonzero().max()) + 1
        means, variances, weights = self.means[:, :used], self.variances[:, :used], self.weights[:, :used]
        constants = weights.log().clamp(min=UNUSED) - 0.5 * (
            means**2 / variances + (2 * math.pi * variances).log()
        ).sum(-1)
        return torch.cat([-0.5 / variances, means / variances, constants[..., None]], -1)

    def forward(self, x: Tensor, lengths: Tensor | None = None, columns: Tensor | None = None) -> Tensor:
        """(B, T, V) log likelihoods of (B, T, D) frames, or (B, T, C) for only the states in (B, C) `columns`."""
        table, x = self.table(), expanded(x.to(self.means.dtype))

        def matrices(chosen: Tensor | None) -> Tensor:
            return (table if chosen is None else table[chosen]).transpose(-3, -2).flatten(-3, -2).mT

        def mixed(frames: Tensor, matrix: Tensor) -> Tensor:
            scores = (frames @ matrix).unflatten(-1, (table.shape[1], -1))
            if table.shape[1] == 1:
                return scores[..., 0, :]
            best = scores.detach().amax(-2)
            return scores.sub_(best[..., None, :]).clamp_(min=-60).exp_().sum(-2).log() + best

        row_size = x.shape[1] * (len(table) if columns is None else columns.shape[1]) * table.shape[1]
        if not x.is_cpu or x.requires_grad or row_size < BLOCK // 16:  # Small rows are not worth a call each.
            return mixed(x, matrices(columns))
        out = x.new_zeros(*x.shape[:2], len(table) if columns is None else columns.shape[1])
        shared, counts = (
            columns is None and matrices(None),
            [x.shape[1]] * len(x) if lengths is None else lengths.tolist(),
        )
        step = max(64, BLOCK // (out.shape[2] * table.shape[1]))

        def fill(b: int) -> None:
            matrix = shared if columns is None else matrices(columns[b])
            for start in range(0, counts[b], step):
                out[b, start : start + step] = mixed(x[b, start : start + step], matrix)  # type: ignore[arg-type]

        map_threads(fill, range(len(x)), torch.get_num_threads())
        return out

    def update(self, moments: Tensor, frames: Tensor, floor: Tensor, least: float) -> None:
        """The M step, from (V, M, 2 D + 1) sums of expanded frames.

        Args:
            frames: (V,) how many frames each state really had, since the sums may be weighted.
            floor: (D,) the least variances.
            least: a Gaussian with fewer frames keeps its mean and variance, and a state its weights too.
        """
        used, counts = moments.shape[1], moments[..., -1]
        shares = counts / counts.sum(1, keepdim=True).clamp(min=1e-300)
        squares, means = (moments[..., :-1] / counts[..., None].clamp(min=1e-300)).chunk(2, -1)
        enough = (shares * frames[:, None] >= least)[..., None]
        self.means[:, :used] = torch.where(enough, means, self.means[:, :used])
        self.variances[:, :used] = torch.where(enough, squares - means**2, self.variances[:, :used])
        self.variances.clamp_(min=floor.to(self.variances))
        self.weights[:, :used] = torch.where(frames[:, None] >= least, shares, self.weights[:, :used])

    def split(self, wanted: Tensor) -> None:
        """Halve the heaviest Gaussian of each state until it has (V,) `wanted` of them."""
        wanted = wanted.clamp(max=self.weights.shape[1])
        while len(states := ((self.weights > 0).sum(1) < wanted).nonzero()[:, 0]):
            old, new = self.weights[states].argmax(1), self.weights[states].argmin(1)
            # Each split takes its own direction, or the Gaussians of a state would start out along one line.
            signs = torch.randint(2, self.means.shape[1:], generator=torch.Generator().manual_seed(0)) * 2 - 1
            shift = SPLIT_SHIFT * self.variances[states, old].sqrt() * signs.to(new.device)[new]
            self.means[states, new] = self.means[states, old] + shift
            self.means[states, old] -= shift
            self.variances[states, new] = self.variances[states, old]
            self.weights[states, old] /= 2
            self.weights[states, new] = self.weights[states, old]
