"""The two sweeps over either layout: a sum over all paths, and the best path. The scores' device picks the kernel.

Every function takes (B, T, V) natural-log scores, which need not be normalised, and (B,) lengths. The padding may
hold anything. Half precision is accumulated in float32. Where no path fits, the score is minus infinity and the
posteriors and gradient are zero.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from asrkit.graphs.chain import Chain
from asrkit.graphs.graph import Graph
from asrkit.kernels import cuda

Layout = Chain | Graph
Swept = tuple[Tensor, Tensor, Tensor]

UNIT = 2.0**-30  # Of the whole numbers in which a GPU gives posteriors.


def _widened(scores: Tensor) -> Tensor:
    return scores if scores.dtype == torch.float64 else scores.float()


def _real(occupancy: Tensor) -> Tensor:
    return occupancy if occupancy.is_floating_point() else occupancy * UNIT


def _sweep(graph: Layout, scores: Tensor, lengths: Tensor, summed: bool, details: bool = True) -> Swept:
    """The totals, the posteriors or the path, and for a sum over a `Graph` its loop counts."""
    scores = _widened(scores.detach())
    if cuda.takes(scores) and (result := _on_device(graph, scores, lengths, summed, details)):
        return result
    totals, found, loops = (x.to(scores.device) for x in graph.sweep(scores.cpu(), lengths.cpu(), summed, details))
    return totals, found, loops


def _on_device(graph: Layout, scores: Tensor, lengths: Tensor, summed: bool, details: bool) -> Swept | None:
    def run() -> Swept:
        from asrkit.kernels.cuda.sweep import Arcs, sweep

        return sweep(Arcs(*graph.device_arrays()), scores, lengths.to(scores.device), summed, details)

    def agrees(result: Swept) -> bool:
        rows = slice(cuda.CHECKED_ROWS)
        few: Any = {key: x[rows].cpu() if isinstance(x, Tensor) else x for key, x in vars(graph).items()}
        sample = replace(graph, **few | ({"beam": np.inf} if "beam" in few else {}))
        x, got = scores[rows].cpu(), [part[rows].cpu() for part in result]
        expected = list(sample.sweep(x, lengths[rows].cpu(), summed, details))
        for parts in (got, expected):
            if summed:
                parts[1] = _real(parts[1])
            else:  # Paths may tie, so it is what they emit that has to agree.
                columns = sample.outputs.long().gather(1, parts[1].clamp(min=0))[..., None]
                parts[1] = x.gather(2, columns)[..., 0].masked_fill(parts[1] < 0, 0).sum(1)
        return all(torch.allclose(a, b, 1e-3, 1e-3, True) for a, b in zip(got, expected) if b.numel())

    form = isinstance(graph, Chain), details, graph.outputs.shape[1].bit_length(), (graph.degree - 1).bit_length()
    return cuda.guarded("forward-backward" if summed else "the best path", form, run, agrees)


class _TotalScore(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, lengths: Tensor, graph: Layout, differentiate: bool) -> Tensor:
        totals, occupancy, _ = _sweep(graph, scores, lengths, True, differentiate)
        ctx.save_for_backward(occupancy)
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (occupancy,) = ctx.saved_tensors
        if not occupancy.is_floating_point():
            return occupancy * (UNIT * grad[:, None, None]), None, None, None
        # NumPy asks for huge pages. With torch's allocator, page faults take longer than the whole sweep.
        out = torch.from_numpy(np.empty_like(occupancy.numpy())) if occupancy.is_cpu else None
        return torch.mul(occupancy, grad[:, None, None], out=out), None, None, None


def total_score(graph: Layout, scores: Tensor, lengths: Tensor) -> Tensor:
    """(B,) log of the summed probability of all paths. Its gradient is the posteriors."""
    return _TotalScore.apply(_widened(scores), lengths, graph, scores.requires_grad and torch.is_grad_enabled())


def posteriors(graph: Layout, scores: Tensor, lengths: Tensor) -> Swept:
    """The (B,) total scores, and the (B, T, V) probability that each frame emits each column.

    For a `Graph`, the third result is (B, S) how often each state is expected to follow itself.
    """
    totals, occupancy, loops = _sweep(graph, scores, lengths, True)
    return totals, _real(occupancy), loops


def best_path(graph: Layout, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The (B,) best scores and their (B, T) states, which are -1 in the padding and where no path fits."""
    return _sweep(graph, scores, lengths, False)[:2]
