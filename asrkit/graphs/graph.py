"""The sparse layout: emitting states with any arcs between them, for alternatives and loops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrkit.kernels.graph import graph_max, graph_sum
from asrkit.kernels.threads import map_threads

_PADDING = {"outputs": 0, "initial": -torch.inf, "final": -torch.inf, "sources": 0, "targets": 0, "weights": -torch.inf}


@dataclass(frozen=True)
class Graph:
    """A batch of graphs with natural-log weights. The entry and the exit emit nothing, and need no state.

    Attributes:
        outputs: (B, S) the column of the frame scores that each state emits.
        initial, final: (B, S) the weights of the arcs from the entry and to the exit.
        sources, targets, weights: (B, A) the other arcs. A weight of minus infinity, as in the padding, means no arc.
        beam: on a CPU, paths that fall this many nats behind are dropped. If none is left, the beam is widened.
    """

    outputs: Tensor
    initial: Tensor
    final: Tensor
    sources: Tensor
    targets: Tensor
    weights: Tensor
    beam: float = np.inf

    @classmethod
    def of(
        cls,
        outputs: Sequence[int],
        arcs: Sequence[tuple[int, int, float]],
        initial: dict[int, float],
        final: dict[int, float],
    ) -> "Graph":
        """A batch of one, from `(source, target, weight)` arcs and the weights of the first and last states."""
        table, ends = np.array(arcs, float).reshape(-1, 3).T, np.full((2, len(outputs)), -np.inf)
        for row, weights in zip(ends, (initial, final)):
            row[list(weights)] = list(weights.values())
        parts = np.array(outputs, np.int64), *ends, *table[:2].astype(np.int64), table[2]
        return cls(*(torch.from_numpy(part)[None] for part in parts))

    @classmethod
    def stack(cls, graphs: Sequence["Graph"]) -> "Graph":
        padded = (pad_sequence([getattr(g, name)[0] for g in graphs], True, value) for name, value in _PADDING.items())
        return cls(**dict(zip(_PADDING, padded)), beam=graphs[0].beam)

    def to(self, device: torch.device, non_blocking: bool = False) -> "Graph":
        return Graph(
            **{name: getattr(self, name).to(device, non_blocking=non_blocking) for name in _PADDING}, beam=self.beam
        )

    def compact(self) -> tuple["Graph", Tensor]:
        """The same graphs over only the columns that each uses, and those (B, C) columns."""
        columns, outputs = zip(*(row.unique(return_inverse=True) for row in self.outputs))
        return replace(self, outputs=torch.stack(outputs)), pad_sequence(list(columns), True)

    def sum(self, scores: Tensor, lengths: Tensor, with_posteriors: bool) -> tuple[Tensor, Tensor]:
        return self.count(scores, lengths, with_posteriors)[:2]

    def count(self, scores: Tensor, lengths: Tensor, with_posteriors: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The total scores, the posteriors, and (B, S) how often each state is expected to follow itself."""
        x = scores.detach().cpu().contiguous().numpy()
        posteriors = np.zeros((len(x), x.shape[1] * with_posteriors, x.shape[2]), x.dtype)
        loops = np.zeros(self.outputs.shape)
        totals = self._sweep(graph_sum, x, lengths, posteriors, loops)
        return scores.new_tensor(totals), torch.from_numpy(posteriors).to(scores.device), scores.new_tensor(loops)

    def max(self, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        paths = np.full(scores.shape[:2], -1)
        totals = self._sweep(graph_max, scores.detach().cpu().contiguous().numpy(), lengths, paths)
        return scores.new_tensor(totals), torch.from_numpy(paths).to(scores.device)

    def _sweep(self, kernel: Callable[..., float], scores: np.ndarray, lengths: Tensor, *results: Any) -> list[float]:
        outputs, initial, final, sources, targets, weights = (getattr(self, name).cpu().numpy() for name in _PADDING)
        frames, size = lengths.tolist(), outputs.shape[1]
        if len(outputs) != len(scores) or not 0 <= outputs.min() <= outputs.max() < scores.shape[2]:
            raise ValueError(f"Scores of shape {scores.shape} do not fit these {len(outputs)} graphs.")

        def sweep(b: int) -> float:
            arcs = np.flatnonzero(weights[b] > -np.inf)
            arcs = arcs[np.argsort(sources[b, arcs], kind="stable")]
            first = np.searchsorted(sources[b, arcs], np.arange(size + 1))
            graph = (
                outputs[b],
                first,
                targets[b, arcs],
                *(x.astype(float) for x in (weights[b, arcs], initial[b], final[b])),
            )
            for beam in sorted({float(self.beam), 4.0 * self.beam, np.inf}):
                if (
                    total := kernel(scores[b, : frames[b]], graph, beam, *(result[b] for result in results))
                ) != -np.inf:
                    break
            return total

        return map_threads(sweep, range(len(scores)), torch.get_num_threads())
