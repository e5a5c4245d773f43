"""The two sweeps over either layout: a sum over all paths, and the best path.

Every function takes (B, T, V) natural-log scores, which need not be normalised, and (B,) lengths. The padding may
hold anything. Half precision is accumulated in float32. Where no path fits, the score is minus infinity and the
posteriors and gradient are zero.
"""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Layout(Protocol):
    def sum(self, scores: Tensor, lengths: Tensor, with_posteriors: bool) -> tuple[Tensor, Tensor]: ...

    def max(self, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]: ...


def _widened(scores: Tensor) -> Tensor:
    return scores if scores.dtype == torch.float64 else scores.float()


class _TotalScore(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, lengths: Tensor, graph: Layout, differentiate: bool) -> Tensor:
        totals, occupancy = graph.sum(scores, lengths, differentiate)
        ctx.save_for_backward(occupancy)
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (occupancy,) = ctx.saved_tensors
        # NumPy asks for huge pages. With torch's allocator, page faults take longer than the whole sweep.
        out = torch.from_numpy(np.empty_like(occupancy.numpy())) if occupancy.is_cpu else None
        return torch.mul(occupancy, grad[:, None, None], out=out), None, None, None


def total_score(graph: Layout, scores: Tensor, lengths: Tensor) -> Tensor:
    """(B,) log of the summed probability of all paths. Its gradient is the posteriors."""
    return _TotalScore.apply(_widened(scores), lengths, graph, scores.requires_grad and torch.is_grad_enabled())


def posteriors(graph: Layout, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The (B,) total scores, and the (B, T, V) probability that each frame emits each column."""
    return graph.sum(_widened(scores).detach(), lengths, True)


def best_path(graph: Layout, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The (B,) best scores and their (B, T) states, which are -1 in the padding and where no path fits."""
    return graph.max(_widened(scores).detach(), lengths)
