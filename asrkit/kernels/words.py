"""Sweeps through whole-word models, by max or by sum. Boundary `t` lies before frame `t`."""

import math
from typing import Any, NamedTuple

import numpy as np

from asrkit.kernels.jit import helper, inline, kernel


class Models(NamedTuple):
    """A small graph for each word, end to end.

    Attributes:
        first_state: word `w` has the states `first_state[w]` to `first_state[w + 1] - 1`.
        outputs, initial, final: for each state, as in `graphs.graph.Graph`.
        first_arc, sources, weights: the arcs into each state, with their sources counted from the word's first state.
    """

    first_state: np.ndarray
    outputs: np.ndarray
    initial: np.ndarray
    final: np.ndarray
    first_arc: np.ndarray
    sources: np.ndarray
    weights: np.ndarray


CELL = np.dtype([("score", np.float64), ("origin", np.int64)])  # The origin is the boundary where the word began.


@inline
def _join(best: float, origin: int, score: float, start: int, summed: bool) -> tuple[float, int]:
    high, low = max(best, score), min(best, score)
    if summed and low > high - 36:
        high += math.log1p(math.exp(low - high))
    return high, start if score > best else origin


@helper
def _step(models: Models, word: int, row: Any, entering: float, t: int, old: Any, new: Any, summed: bool) -> Any:
    """Move a word's cells over frame `t`. Returns the score and origin of leaving the word, and its best cell."""
    first, leaving, start, top = models.first_state[word], -np.inf, t, -np.inf
    for state in range(first, models.first_state[word + 1]):
        score, origin = entering + models.initial[state], t
        for arc in range(models.first_arc[state], models.first_arc[state + 1]):
            cell = old[models.sources[arc]]
            score, origin = _join(score, origin, cell.score + models.weights[arc], cell.origin, summed)
        score += row[models.outputs[state]]
        new[state - first].score, new[state - first].origin, top = score, origin, max(top, score)
        leaving, start = _join(leaving, start, score + models.final[state], origin, summed)
    return leaving, start, top


@kernel
def through(models: Models, word: int, scores: Any, entering: Any, summed: bool) -> tuple[Any, Any]:
    """From the (T + 1,) scores of entering a word at each boundary, those of leaving it, and their origins."""
    cells = np.empty((2, models.first_state[word + 1] - models.first_state[word]), CELL)
    cells["score"][:] = -np.inf
    leaving, origins = np.full(len(entering), -np.inf), np.zeros(len(entering), np.int64)
    top, side = -np.inf, 0
    for t in range(len(scores)):
        if max(top, entering[t]) > -np.inf:
            leaving[t + 1], origins[t + 1], top = _step(
                models, word, scores[t], entering[t], t, cells[side], cells[1 - side], summed
            )
            side = 1 - side
    return leaving, origins


@kernel
def match_ranges(models: Models, word: int, scores: Any, weight: float, best: Any, winners: Any, name: int) -> None:
    """Match a word to every range of boundaries, and put `name` in `winners[b, e]` wherever it beats `best[b, e]`."""
    entering = np.full(len(best), -np.inf)
    entering[0] = weight
    for b in range(len(scores)):
        leaving = through(models, word, scores[b:], entering[: len(best) - b], False)[0]
        for e in range(b + 1, len(best)):
            if leaving[e - b] > best[b, e]:
                best[b, e], winners[b, e] = leaving[e - b], name


@kernel
def one_pass(
    models: Models, words: Any, into: Any, out: Any, scores: Any, totals: Any, beam: float, summed: bool
) -> Any:
    """Sweep copies of words that are linked by null states, all in step with the frames.

    Args:
        words: each copy's word.
        into, out: the `(states, copies, weights)` arcs from states into copies, and those from copies to states.
        totals: (T + 1, states) the scores of starting in each state at each boundary. It gains the paths' scores.

    Returns:
        (T + 1, copies) the score of leaving each copy at each boundary, and the origin of the best such path.
    """
    first = np.zeros(len(words) + 1, np.int64)
    for copy in range(len(words)):
        first[copy + 1] = first[copy] + models.first_state[words[copy] + 1] - models.first_state[words[copy]]
    cells = np.empty((2, first[-1]), CELL)
    cells["score"][:] = -np.inf
    leaving, origins = np.full((len(totals), len(words)), -np.inf), np.zeros((len(totals), len(words)), np.int32)
    entering, tops, floor = np.empty(len(words)), np.full(len(words), -np.inf), -np.inf
    for t in range(len(scores)):
        entering[:], best = -np.inf, -np.inf
        for arc in range(len(into[0])):
            copy = into[1][arc]
            entering[copy] = _join(entering[copy], 0, totals[t, into[0][arc]] + into[2][arc], 0, summed)[0]
        for copy in range(len(words)):
            old, new = cells[t % 2, first[copy] : first[copy + 1]], cells[1 - t % 2, first[copy] : first[copy + 1]]
            if max(tops[copy], entering[copy]) > floor:
                leaving[t + 1, copy], origins[t + 1, copy], tops[copy] = _step(
                    models, words[copy], scores[t], entering[copy], t, old, new, summed
                )
                best = max(best, tops[copy])
            elif tops[copy] > -np.inf:
                tops[copy] = -np.inf
                for state in range(len(old)):
                    old[state].score = new[state].score = -np.inf
        floor = best - beam
        for arc in range(len(out[0])):
            state = out[0][arc]
            totals[t + 1, state] = _join(totals[t + 1, state], 0, leaving[t + 1, out[1][arc]] + out[2][arc], 0, summed)[
                0
            ]
    return leaving, origins
