"""The banded layout: a row of states where a path stays, advances by one or skips one."""

from dataclasses import dataclass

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

    degree = 3  # Arcs into a state.

    def device_arrays(self) -> tuple[Tensor, ...]:
        """The fields of `kernels.cuda.sweep.Arcs`."""
        return self.outputs.int(), self.sizes.long(), self.weights.float()

    def sweep(self, scores: Tensor, lengths: Tensor, summed: bool, details: bool) -> tuple[Tensor, Tensor, Tensor]:
        """On the CPU. `graphs.sweeps` is the way in."""
        x = scores.numpy()
        frames, sizes = (np.ascontiguousarray(part.cpu().numpy(), np.int64) for part in (lengths, self.sizes))
        outputs = np.ascontiguousarray(self.outputs.cpu().numpy(), np.int32)
        chain = outputs, np.ascontiguousarray(self.weights.cpu().numpy(), x.dtype), sizes
        totals = np.empty(len(x), x.dtype)
        blank = np.zeros_like if details else np.empty_like  # Untouched memory costs nothing.
        found = blank(x) if summed else np.full(x.shape[:2], -1)
        kernel, results = (chain_sum, (found, details)) if summed else (chain_max, (found,))
        cells = frames * (sizes + FRAME_COST)
        threads = min(torch.get_num_threads(), len(x), 1 + int(cells.sum()) // CELLS_WORTH_A_THREAD)
        shares = [np.argsort(-cells)[first::threads].copy() for first in range(threads)]
        map_threads(lambda rows: kernel(rows, x, frames, chain, totals, *results), shares, threads)
        return torch.from_numpy(totals), torch.from_numpy(found if details else found[:0]), scores.new_empty(0)
