"""Connected-word recognition in three ways that give the same answer (Rabiner and Juang, 1993, chapter 7)."""

from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from torch import Tensor

from asrkit.decoding.shared import checked_scores, no_reading
from asrkit.decoding.words import Segment, WordModels
from asrkit.kernels.threads import map_threads
from asrkit.kernels.words import match_ranges, one_pass, through
from asrkit.records import Hypothesis
from asrkit.text.automaton import Automaton

MOST_CELLS = 100_000_000  # In the tables of one utterance, at 12 bytes each.
MOST_STEPS = 20_000_000_000  # States times pairs of frames, which is a minute or two.
Counts = tuple[int, int] | None
Found = list[tuple[float, list[Segment]]]
Level = tuple[np.ndarray, np.ndarray, np.ndarray]  # For each state and boundary: the score, last arc and its origin.


class WordSearch:
    """Maps (B, T, V) scores and (B,) lengths to each utterance's hypotheses, with word times.

    Args:
        automaton: the sentences that are allowed, over the words of `models` in their order.
        counts: the least and the most words.
    """

    def __init__(
        self,
        models: WordModels,
        automaton: Automaton,
        counts: Counts = None,
        lm_weight: float = 1.0,
        bonus: float = 0.0,
        beam: float = 0,
        nbest: int = 1,
    ) -> None:
        self.models, self.counts, self.beam, self.nbest = models, counts, beam, nbest
        self.lm_weight, self.bonus = lm_weight, bonus
        counted = automaton.counted(*counts) if counts else automaton
        self.automaton = automaton if isinstance(self, _ByLevels) else counted
        # A word needs a copy of its model for each state that it leads to.
        (self.words, self.ends), self.copies = np.unique(
            [self.automaton.labels, self.automaton.targets], return_inverse=True, axis=1
        )
        self.words, self.ends = self.words.copy(), self.ends.copy()

    @property
    def weights(self) -> np.ndarray:
        return self.lm_weight * self.automaton.weights + self.bonus

    @property
    def finals(self) -> np.ndarray:
        return max(self.lm_weight, 1e-30) * self.automaton.finals

    def __call__(self, scores: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
        def search(row: np.ndarray) -> list[Hypothesis]:
            return self.hypotheses(self.models.prepared(row)) or [
                no_reading(len(row) * self.models.clock.step, self.beam)
            ]

        return map_threads(search, checked_scores(scores, lengths, self.models.size), torch.get_num_threads())

    def hypotheses(self, scores: np.ndarray) -> list[Hypothesis]:
        raise NotImplementedError

    def check_size(self, cells: int) -> None:
        if cells > MOST_CELLS:
            raise ValueError(
                f"This search would fill {cells:,} cells for one utterance, past its limit of {MOST_CELLS:,}. "
                "Use a smaller grammar or lexicon, or the viterbi or beam search."
            )

    def sweep(self, scores: np.ndarray, totals: np.ndarray, backward: bool) -> tuple[np.ndarray, np.ndarray]:
        """`kernels.words.one_pass` on this automaton: the best path forward, or the sum of all paths backward."""
        self.check_size(len(totals) * len(self.words))
        into = self.automaton.sources.copy(), self.copies, self.weights
        out = self.ends, np.arange(len(self.words)), np.zeros(len(self.words))
        if backward:
            return one_pass(self.models.backward, self.words, out, into, scores[::-1].copy(), totals, np.inf, True)
        return one_pass(self.models.forward, self.words, into, out, scores, totals, float(self.beam or np.inf), False)


class OnePass(WordSearch):
    """Viterbi over all the words at once, frame by frame. A word count becomes part of its automaton."""

    def hypotheses(self, scores: np.ndarray) -> list[Hypothesis]:
        sources, weights, start = self.automaton.sources, self.weights, self.models.start(scores, False)
        totals = np.full((len(start), len(self.finals)), -np.inf)
        totals[:, 0] = start
        leaving, origins = self.sweep(scores, totals, False)
        t, state, segments = len(scores), int((totals[-1] + self.finals).argmax()), list[Segment]()
        if (best := totals[-1, state] + self.finals[state]) == -np.inf:
            return []
        while state or totals[t, 0] > start[t]:
            copy = np.where(self.ends == state, leaving[t], -np.inf).argmax()
            segments.append((int(self.words[copy]), int(origins[t, copy]), t))
            t = segments[-1][1]
            state = sources[np.where(self.copies == copy, totals[t, sources] + weights, -np.inf).argmax()]
        return [self.models.hypothesis(segments[::-1], scores, best)]


class _ByLevels(WordSearch):
    """Level `n` holds the best `n` words that end at each boundary, so a list has the best string of each length."""

    def builder(self, scores: np.ndarray) -> Callable[[np.ndarray, Level], None]:
        """A function that fills a level from the scores of the one before."""
        raise NotImplementedError

    def hypotheses(self, scores: np.ndarray) -> list[Hypothesis]:
        (least, most), build = self.counts or (0, len(scores)), self.builder(scores)
        totals = np.full((len(self.finals), len(scores) + 1), -np.inf)
        best, levels, found, spare = totals.copy(), list[Level](), Found(), self.nbest
        totals[0] = self.models.start(scores, False)
        for length in count():
            if length >= least:
                if (ending := totals[:, -1] + self.finals).max() > -np.inf:
                    found.append((ending.max(), self._traced(levels, int(ending.argmax()), len(scores))))
                # A level that nowhere beats those before it cannot lead to the best string.
                spare -= not (totals > best).any()
                best = np.maximum(best, totals)
            if length == most or not spare or totals.max() == -np.inf:
                break
            self.check_size(totals.size * (length + 1))
            levels.append(
                (np.full_like(totals, -np.inf), np.zeros(totals.shape, np.int32), np.zeros(totals.shape, np.int32))
            )
            build(totals, levels[-1])
            totals = levels[-1][0]
        found.sort(key=lambda pair: -pair[0])
        return [self.models.hypothesis(segments, scores, total) for total, segments in found[: self.nbest]]

    def _traced(self, levels: list[Level], state: int, t: int) -> list[Segment]:
        segments = []
        for _, arcs, origins in reversed(levels):
            segments.append((int(self.automaton.labels[arcs[state, t]]), int(origins[state, t]), t))
            state, t = self.automaton.sources[arcs[state, t]], segments[-1][1]
        return segments[::-1]


def _keep(level: Level, state: int, scores: np.ndarray, arcs: np.ndarray, origins: np.ndarray) -> None:
    better = scores > level[0][state]
    for table, values in zip(level, (scores, arcs, origins)):
        np.copyto(table[state], values, where=better)


class LevelBuilding(_ByLevels):
    """Myers and Rabiner (1981): for each level, one sweep of each word from wherever the level before ended."""

    def builder(self, scores: np.ndarray) -> Callable[[np.ndarray, Level], None]:
        weights, sources = self.weights, self.automaton.sources

        def build(totals: np.ndarray, level: Level) -> None:
            live = np.flatnonzero(totals.max(1)[sources] > -np.inf)
            for copy in np.unique(self.copies[live]):
                arcs = live[self.copies[live] == copy]
                entering = totals[sources[arcs]] + weights[arcs, None]
                leaving, origins = through(self.models.forward, self.words[copy], scores, entering.max(0), False)
                _keep(level, self.ends[copy], leaving, arcs[entering.argmax(0)[origins]], origins)

        return build


class TwoLevel(_ByLevels):
    """Sakoe (1979): first the best word for every range of frames, and then the best way to join ranges."""

    def builder(self, scores: np.ndarray) -> Callable[[np.ndarray, Level], None]:
        automaton, size = self.automaton, len(scores) + 1
        pairs, owners = np.unique([automaton.sources, automaton.targets], return_inverse=True, axis=1)
        self.check_size(pairs.shape[1] * size * size)
        if (
            steps := int(np.diff(self.models.forward.first_state)[automaton.labels].sum()) * size * size // 2
        ) > MOST_STEPS:
            raise ValueError(
                f"two_level would take {steps:,} steps, past its limit of {MOST_STEPS:,}. Use level_building."
            )
        best, winners = np.full((pairs.shape[1], size, size), -np.inf), np.zeros((pairs.shape[1], size, size), np.int32)
        for arc, (word, weight, pair) in enumerate(zip(automaton.labels, self.weights, owners)):
            match_ranges(self.models.forward, word, scores, weight, best[pair], winners[pair], arc)

        def build(totals: np.ndarray, level: Level) -> None:
            for pair, (source, target) in enumerate(pairs.T):
                joined = totals[source, :, None] + best[pair]
                chosen = joined.argmax(0), np.arange(size)
                _keep(level, target, joined[chosen], winners[pair][chosen], chosen[0])

        return build
