"""Word lattices, with acoustic and language scores apart so that they can be weighed again."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from asrkit.kernels.lattice import sweep

NO_WORD = -1
MOST_PATHS = 200_000  # Partial paths that the N-best search may look at.


@dataclass(frozen=True)
class Lattice:
    """Paths run from node 0 to a node with a finite `finals`. Scores are natural logs.

    Attributes:
        frames, finals: for each node, the frames before it, and the language score of ending there.
        sources, targets: for each arc, in an order that follows the paths.
        words: each arc's index in the search's vocabulary, or `NO_WORD` for silence.
        entries: which pronunciation it is.
        acoustic, language: the first includes transitions and the pronunciation's probability.
    """

    frames: np.ndarray
    finals: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    words: np.ndarray
    entries: np.ndarray
    acoustic: np.ndarray
    language: np.ndarray

    def _sweeps(self, weight: float, bonus: float, scale: float = 1, summed: bool = False) -> tuple[np.ndarray, ...]:
        """Each arc's score, and each node's total from the start and to the end."""
        scores = scale * (self.acoustic + weight * self.language + bonus * (self.words != NO_WORD))
        scores -= 1e-9 * self.words  # Of homophones that tie, the first wins, and not whichever rounding favours.
        before, after = np.full(len(self.frames), -np.inf), scale * max(weight, 1e-30) * self.finals
        before[0] = 0
        sweep(self.sources, self.targets, scores, before, summed)
        sweep(self.targets[::-1].copy(), self.sources[::-1].copy(), scores[::-1].copy(), after, summed)
        return scores, before, after

    def pruned(self, weight: float, bonus: float, beam: float) -> "Lattice":
        """Only the arcs of paths within `beam` nats of the best, and their nodes."""
        scores, before, after = self._sweeps(weight, bonus)
        kept = np.flatnonzero(before[self.sources] + scores + after[self.targets] > after[0] - beam)
        nodes, ends = np.unique(np.concatenate([[0], self.sources[kept], self.targets[kept]]), return_inverse=True)
        arcs = {name: getattr(self, name)[kept] for name in ("words", "entries", "acoustic", "language")}
        sources, targets = np.split(ends[1:], 2)
        return replace(
            self, frames=self.frames[nodes], finals=self.finals[nodes], sources=sources, targets=targets, **arcs
        )

    def paths(self, weight: float, bonus: float) -> Iterator[tuple[float, list[int]]]:
        """The score and the arcs of the best path for each different word sequence, best first.

        The search runs back from the end, with the exact best score from the start as its estimate.
        """
        scores, before, _ = self._sweeps(weight, bonus)
        by_target = np.argsort(self.targets, kind="stable")
        first = np.searchsorted(self.targets[by_target], np.arange(len(self.frames) + 1))
        ties, sequences, seen = count(0, -1), dict[tuple[int, int], int](), set[tuple[int, int]]()
        waiting: list[tuple[float, int, float, int, int, tuple]] = sorted(
            (-before[node] - weight * self.finals[node], next(ties), weight * self.finals[node], node, 0, ())
            for node in np.flatnonzero(self.finals + before > -np.inf).tolist()
        )
        while waiting and len(seen) < MOST_PATHS:
            _, _, score, node, sequence, trail = heapq.heappop(waiting)
            if (node, sequence) in seen:
                continue
            seen.add((node, sequence))
            if node == 0:
                arcs = []
                while trail:
                    arc, trail = trail
                    arcs.append(arc)
                yield float(score), arcs
            for arc in by_target[first[node] : first[node + 1]].tolist():
                source, word, total = int(self.sources[arc]), int(self.words[arc]), score + scores[arc]
                longer = sequence if word == NO_WORD else sequences.setdefault((sequence, word), len(sequences) + 1)
                heapq.heappush(waiting, (-total - before[source], next(ties), total, source, longer, (arc, trail)))

    def confidences(self, arcs: list[int], weight: float, bonus: float) -> list[float]:
        """For each arc, the posterior that its word is being said at its middle frame."""
        if not arcs:
            return []
        scores, before, after = self._sweeps(weight, bonus, 1 / max(weight, 1), summed=True)
        posteriors = np.exp(before[self.sources] + scores + after[self.targets] - after[0])
        starts, ends = self.frames[self.sources], self.frames[self.targets]
        middles, likely = (starts[arcs, None] + ends[arcs, None]) // 2, np.flatnonzero(posteriors > 1e-9)
        same = (self.words[likely] == self.words[arcs, None]) & (starts[likely] <= middles) & (middles < ends[likely])
        return (same @ posteriors[likely]).clip(max=1).tolist()
