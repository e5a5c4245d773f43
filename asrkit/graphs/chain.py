"""The banded layout: a row of states where a path stays, advances by one or skips one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.kernels.chain import chain_max, chain_sum
from asrkit.kernels.threads import map_threads

FRAME_COST = 64  # What a frame costs beyond its states, in states.
CELLS_WORTH_A_THREAD = 50_000


@dataclass(frozen=True)
class Chain:
    """A batch of chains, each between a non-emitting entry (state -1) and exit (state `size`).

    Attributes:
        outputs: (B, S) the column of the frame scores that each state emits.
        weights: (B, 3, S + 1) log weights of the arcs into each state and the exit, from itself, from the state
            before and from two before. Minus infinity means no arc.
        sizes: (B,) emitting states in each chain.
    """

    outputs: Tensor
    weights: Tensor
    sizes: Tensor

    def sum(self, scores: Tensor, lengths: Tensor, with_posteriors: bool) -> tuple[Tensor, Tensor]:
        x = scores.detach().cpu().numpy()
        posteriors = np.zeros_like(x) if with_posteriors else np.empty_like(x)  # Untouched memory costs nothing.
        totals = self._sweep(chain_sum, x, lengths, posteriors, with_posteriors)
        return totals.to(scores.device), torch.from_numpy(posteriors if with_posteriors else x[:0]).to(scores.device)

    def max(self, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        paths = np.full(scores.shape[:2], -1)
        totals = self._sweep(chain_max, scores.detach().cpu().numpy(), lengths, paths)
        return totals.to(scores.device), torch.from_numpy(paths).to(scores.device)

    def _sweep(self, kernel: Callable[..., None], scores: np.ndarray, lengths: Tensor, *results: Any) -> Tensor:
        frames, sizes = (np.ascontiguousarray(x.cpu().numpy(), np.int64) for x in (lengths, self.sizes))
        outputs = np.ascontiguousarray(self.outputs.cpu().numpy(), np.int32)
        chain = outputs, np.ascontiguousarray(self.weights.cpu().numpy(), scores.dtype), sizes
        totals = np.empty(len(scores), scores.dtype)
        cells = frames * (sizes + FRAME_COST)
        threads = min(torch.get_num_threads(), len(scores), 1 + int(cells.sum()) // CELLS_WORTH_A_THREAD)
        shares = [np.argsort(-cells)[first::threads].copy() for first in range(threads)]
        map_threads(lambda rows: kernel(rows, scores, frames, chain, totals, *results), shares, threads)
        return torch.from_numpy(totals)
