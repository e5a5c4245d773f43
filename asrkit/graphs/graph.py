"""The sparse layout: emitting states with any arcs between them, for alternatives and loops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrkit.kernels.graph import graph_max, graph_sum
from asrkit.kernels.threads import map_threads

CELLS_WORTH_THREADS = 2000  # In a row. With fewer, threads would only take turns at the interpreter.
_PADDING = {"outputs": 0, "initial": -torch.inf, "final": -torch.inf, "sources": 0, "targets": 0, "weights": -torch.inf}


@dataclass(frozen=True)
class Graph:
    """A batch of graphs with natural-log weights. The entry and the exit emit nothing, and need no state.

    Attributes:
        outputs: (B, S) the column of the frame scores that each state emits.
        initial, final: (B, S) the weights of the arcs from the entry and to the exit.
        sources, targets, weights: (B, A) the other arcs. A weight of minus infinity, as in the padding, means no arc.
        degree: no state has more arcs than this into it, or out of it. A GPU would have to stop to count them.
        beam: on a CPU, paths that fall this many nats behind are dropped. If none is left, the beam is widened.
    """

    outputs: Tensor
    initial: Tensor
    final: Tensor
    sources: Tensor
    targets: Tensor
    weights: Tensor
    degree: int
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
        degree = max(int(np.bincount(states, minlength=1).max()) for states in parts[3:5])
        fields: dict[str, Any] = {name: torch.from_numpy(part)[None] for name, part in zip(_PADDING, parts)}
        return cls(**fields, degree=degree)

    @classmethod
    def stack(cls, graphs: Sequence["Graph"]) -> "Graph":
        padded = (pad_sequence([getattr(g, name)[0] for g in graphs], True, value) for name, value in _PADDING.items())
        return cls(**dict(zip(_PADDING, padded)), degree=max(g.degree for g in graphs), beam=graphs[0].beam)

    def to(self, device: torch.device, non_blocking: bool = False) -> "Graph":
        return replace(self, **{name: getattr(self, name).to(device, non_blocking=non_blocking) for name in _PADDING})

    def pin_memory(self) -> "Graph":
        return replace(self, **{name: getattr(self, name).pin_memory() for name in _PADDING})

    def compact(self) -> tuple["Graph", Tensor]:
        """The same graphs over only the columns that each uses, and those (B, C) columns."""
        columns, outputs = zip(*(row.unique(return_inverse=True) for row in self.outputs))
        return replace(self, outputs=torch.stack(outputs)), pad_sequence(list(columns), True)

    def device_arrays(self) -> tuple[Tensor, ...]:
        """The fields of `kernels.cuda.sweep.Arcs`: each state's arcs side by side, made without asking the host."""
        (batch, size), degree = self.outputs.shape, max(1, self.degree)
        weights = self.weights.float()
        own = torch.stack([self.targets, self.sources]).masked_fill(weights == -torch.inf, size)
        own, order = own.sort(stable=True)
        ranks = torch.arange(own.shape[2], device=own.device) - torch.searchsorted(own, own)
        places = torch.where(own < size, ranks * size + own, degree * size)  # The last place takes the padding.

        def spread(values: Tensor, empty: float) -> Tensor:
            table = values.new_full((2, batch, degree * size + 1), empty).scatter_(2, places, values.gather(2, order))
            return table[..., :-1].unflatten(2, (degree, size))

        arcs = spread(weights.expand(2, -1, -1), -torch.inf)
        neighbours = spread(torch.stack([self.sources, self.targets]).int(), 0)
        stays = arcs[0].masked_fill(neighbours[0] != torch.arange(size, device=own.device), -torch.inf).logsumexp(1)
        ends = torch.stack([self.initial, self.final]).float()
        return self.outputs.int(), own.new_full((batch,), size), arcs, neighbours, ends, stays

    def sweep(self, scores: Tensor, lengths: Tensor, summed: bool, details: bool) -> tuple[Tensor, Tensor, Tensor]:
        """On the CPU. `graphs.sweeps` is the way in."""
        outputs, initial, final, sources, targets, weights = (getattr(self, name).cpu().numpy() for name in _PADDING)
        x, frames, size = scores.contiguous().numpy(), lengths.tolist(), outputs.shape[1]
        if len(outputs) != len(x) or not 0 <= outputs.min() <= outputs.max() < x.shape[2]:
            raise ValueError(f"Scores of shape {x.shape} do not fit these {len(outputs)} graphs.")
        found = np.zeros((len(x), x.shape[1] * details, x.shape[2]), x.dtype) if summed else np.full(x.shape[:2], -1)
        loops = np.zeros((len(x), size * (summed and details)))

        def sweep(b: int) -> float:
            arcs = np.flatnonzero(weights[b] > -np.inf)
            arcs = arcs[np.argsort(sources[b, arcs], kind="stable")]
            first = np.searchsorted(sources[b, arcs], np.arange(size + 1))
            logs = (part.astype(float) for part in (weights[b, arcs], initial[b], final[b]))
            inputs = x[b, : frames[b]], (outputs[b], first, targets[b, arcs], *logs)
            for beam in sorted({float(self.beam), 4.0 * self.beam, np.inf}):
                total = graph_sum(*inputs, beam, found[b], loops[b]) if summed else graph_max(*inputs, beam, found[b])
                if total != -np.inf:
                    break
            return total

        threads = torch.get_num_threads() if x.shape[1] * size > CELLS_WORTH_THREADS else 1
        totals = map_threads(sweep, range(len(x)), threads)
        return scores.new_tensor(totals), torch.from_numpy(found), scores.new_tensor(loops)
