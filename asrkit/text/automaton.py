"""Deterministic word graphs: what a grammar, a word count or a word loop allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

MOST_ARCS = 2_000_000


@dataclass(frozen=True)
class Automaton:
    """Sentences are paths from state 0 to a state with a finite `finals`. Weights are natural logs.

    Attributes:
        places: for each word, the file and line that messages should point to.
        sources, labels, targets, weights: the arcs, in order of source and then of label, an index of `words`.
    """

    words: list[str]
    places: list[str]
    sources: np.ndarray
    labels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    finals: np.ndarray

    @classmethod
    def of(cls, words: Sequence[str], weights: np.ndarray, targets: np.ndarray, finals: np.ndarray) -> "Automaton":
        """From (states, words) tables."""
        sources, labels = arcs = np.nonzero(weights > -np.inf)
        return cls(list(words), [], sources, labels, targets[arcs], weights[arcs], finals)

    @classmethod
    def loop(cls, words: Sequence[str], weights: np.ndarray, final: float = 0.0) -> "Automaton":
        """Any word after any other."""
        return cls.of(words, weights[None], np.zeros((1, len(words)), np.int64), np.array([final]))

    def checked(self) -> "Automaton":
        """For one from a checkpoint, since the kernels follow these indices unchecked."""
        bounds = (self.sources, self.finals), (self.targets, self.finals), (self.labels, self.words)
        if not all(x.shape == self.weights.shape and 0 <= x.min() <= x.max() < len(items) for x, items in bounds):
            raise ValueError("its grammar is damaged.")
        return self

    @property
    def first_arcs(self) -> np.ndarray:
        """State `s` has the arcs `first_arcs[s]` to `first_arcs[s + 1] - 1`."""
        return np.searchsorted(self.sources, np.arange(len(self.finals) + 1))

    def counted(self, least: int, most: int) -> "Automaton":
        """Only the sentences of `least` to `most` words."""
        size, states, levels = len(self.finals), np.zeros(1, np.int64), list[np.ndarray]()
        while len(levels) < most and len(states):
            levels.append(np.flatnonzero(np.isin(self.sources, states)))
            states = np.unique(self.targets[levels[-1]])
            if sum(map(len, levels)) > MOST_ARCS:
                raise ValueError(f"{most} of these words need more than {MOST_ARCS:,} arcs. Use a smaller lexicon.")
        useful = np.zeros(0, np.int64)
        for count in range(len(levels), 0, -1):  # Dead ends would take up room in a beam.
            arcs = levels[count - 1]
            ends = (self.finals[self.targets[arcs]] > -np.inf) & (count >= least)
            levels[count - 1] = arcs = arcs[ends | np.isin(self.targets[arcs], useful)]
            useful = self.sources[arcs]
        if not len(useful) and (least or self.finals[0] == -np.inf):
            raise ValueError(f"The grammar has no sentence of {count_name(least, most)}.")
        arcs, counts = np.concatenate(levels), np.repeat(np.arange(len(levels)), list(map(len, levels)))
        ends = np.concatenate([[0], counts * size + self.sources[arcs], (counts + 1) * size + self.targets[arcs]])
        states, ends = np.unique(ends, return_inverse=True)
        sources, targets = np.split(ends[1:], 2)
        finals = np.where(states // size >= least, self.finals[states % size], -np.inf)
        return replace(
            self, sources=sources, labels=self.labels[arcs], targets=targets, weights=self.weights[arcs], finals=finals
        )


def count_name(least: int, most: int) -> str:
    return f"{least} to {most} words" if least < most else f"{least} word{'s' * (least != 1)}"
