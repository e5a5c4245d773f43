"""A* stack decoding: the word sequence with the greatest sum over its pronunciations and alignments."""

import heapq
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from asrkit.decoding.connected import WordSearch
from asrkit.decoding.constraints import WordScores
from asrkit.kernels.words import through
from asrkit.records import Hypothesis

LARGEST_STACK = 100_000
FINISH = -1


class _Prefix(NamedTuple):
    """`acoustic` is (T + 1,), for the words ending at each boundary. The states are the automaton's and the model's."""

    words: tuple[int, ...]
    acoustic: np.ndarray
    language: float
    state: int
    history: int


class AStar(WordSearch):
    """A prefix's priority joins its own forward scores to one backward pass over all that may follow it.

    That pass sums over every continuation, each with weights no less than its own, so it never underestimates.
    `beam` bounds the stack, and the number of prefixes that are extended before the search just follows the best.

    Args:
        lm: gives the words' true scores, of which the automaton's are then upper bounds.
    """

    def __init__(self, *arguments: Any, lm: WordScores | None = None) -> None:
        super().__init__(*arguments)
        if not 1 <= self.beam <= LARGEST_STACK:
            raise ValueError(f"The stack of the astar search must hold from 1 to {LARGEST_STACK:,}, not {self.beam}.")
        self.lm, self._first = lm, self.automaton.first_arcs

    def hypotheses(self, scores: np.ndarray) -> list[Hypothesis]:
        totals = np.full((len(scores) + 1, len(self.finals)), -np.inf)
        totals[0] = self.finals
        ahead = np.ascontiguousarray(self.sweep(scores, totals, True)[0][::-1].T)
        stack, ties, lost, found = list[Any](), count(), -np.inf, list[Hypothesis]()
        prefix = _Prefix((), self.models.start(scores, True), 0.0, 0, self.lm.start if self.lm else 0)
        for extended in count():
            for priority, *step in self._steps(prefix, ahead):
                heapq.heappush(stack, (-priority, next(ties), prefix, *step))
            if len(stack) > 2 * (room := int(self.beam) if extended < self.beam else 0):
                stack.sort()
                room = max(room, 1)
                lost, stack = max([lost, *(-entry[0] for entry in stack[room : room + 1])]), stack[:room]
            while stack and stack[0][3] == FINISH and len(found) < self.nbest:
                cost, _, prefix, _, language, _ = heapq.heappop(stack)
                found.append(self.models.hypothesis(self.models.segments(prefix.words, scores), scores, -cost))
                found[-1].acoustic, found[-1].language = float(prefix.acoustic[-1]), language
                if lost > -cost:
                    found[
                        -1
                    ].note = f"the stack's bound of {self.beam} dropped readings that may be better. Raise --beam"
            if not stack or len(found) == self.nbest:
                break
            _, _, prefix, arc, language, history = heapq.heappop(stack)
            word = int(self.automaton.labels[arc])
            acoustic = through(self.models.forward, word, scores, prefix.acoustic, True)[0]
            prefix = _Prefix((*prefix.words, word), acoustic, language, self.automaton.targets[arc], history)
        return found

    def _steps(self, prefix: _Prefix, ahead: np.ndarray) -> list[tuple[float, int, float, int]]:
        """The priority, arc, language score and history of each way to go on, and of finishing."""
        automaton, arcs = self.automaton, np.arange(*self._first[prefix.state : prefix.state + 2])
        language, histories = (
            np.append(automaton.weights[arcs], automaton.finals[prefix.state]),
            np.zeros(len(arcs) + 1),
        )
        allowed = language > -np.inf
        if self.lm:
            language, histories = (row[np.append(automaton.labels[arcs], -1)] for row in self.lm.after(prefix.history))
        joint = prefix.acoustic + ahead[self.copies[arcs]]
        peaks = joint.max(1, keepdims=True).clip(-1e300)
        acoustic = np.append(peaks[:, 0] + np.log(np.exp((joint - peaks).clip(-60)).sum(1)), prefix.acoustic[-1])
        steps = np.flatnonzero(allowed & (acoustic > -1e299))
        language, arcs = prefix.language + language[steps], np.append(arcs, FINISH)[steps]
        priorities = acoustic[steps] + self.lm_weight * language + self.bonus * (len(prefix.words) + (arcs != FINISH))
        return list(zip(priorities.tolist(), arcs.tolist(), language.tolist(), histories[steps].astype(int).tolist()))
