"""Sum and max over one banded chain. `graphs.chain.Chain` describes the arguments.

In the tables, row `t + 1` is frame `t` and column `s + 2` is state `s`. Row 0, column 1 is the non-emitting entry.
"""

import math
from typing import Any

import numpy as np

from asrkit.kernels.jit import allocating, helper, inline, kernel
from asrkit.kernels.wide import IMPOSSIBLE, LN2, ZERO, at_least, exp, scale, split

LANES = 16  # Bands are whole vectors wide, so no loop has a scalar tail.
FAINT = (
    1e-13  # A posterior below this at the edge of the band is dropped; the loss of mass is at most 2 * FAINT a cell.
)


@inline
def _band(t: int, frames: int, size: int) -> tuple[int, int]:
    """The states that a complete path may hold at frame `t`, widened to whole vectors."""
    low = max(0, size - 2 * (frames - t)) // LANES * LANES
    return low, max(low, (min(size, 2 * t + 2) + LANES - 1) // LANES * LANES)


@inline
def _incoming(mantissa: Any, exponent: Any, stay: Any, advance: Any, skip: Any, s: int) -> tuple[Any, Any, Any, Any]:
    """What reaches state `s` by each kind of arc, as three mantissas over one exponent."""
    zero = exponent.dtype.type(ZERO)
    e0, e1, e2 = exponent[s + 2], exponent[s + 1], exponent[s]
    e0, e1, e2 = e0 if stay[s] > 0 else zero, e1 if advance[s] > 0 else zero, e2 if skip[s] > 0 else zero
    top = at_least(at_least(e0, e1), e2)
    return (
        stay[s] * mantissa[s + 2] * scale(e0 - top),
        advance[s] * mantissa[s + 1] * scale(e1 - top),
        skip[s] * mantissa[s] * scale(e2 - top),
        top,
    )


@inline
def _gather(scores: Any, outputs: Any, emission: Any) -> bool:
    """Copy each state's score, and say whether all of them are numbers below infinity."""
    for s in range(len(outputs)):
        emission[s] = scores[np.uint32(outputs[s])]
    sound = True
    for s in range(len(outputs)):
        sound &= emission[s] < np.inf
    return sound


@helper
def _forward(scores: Any, outputs: Any, arcs: Any, size: int, mantissa: Any, exponent: Any, emission: Any) -> bool:
    zero = scores.dtype.type(ZERO)
    for s in range(mantissa.shape[1]):
        mantissa[0, s], exponent[0, s] = 1, zero
    exponent[0, 1] = 0
    for t in range(len(scores)):
        low, high = _band(t, len(scores), size)
        if not _gather(scores[t], outputs[low : min(high, size)], emission):
            return False
        stay, advance, skip = arcs[0, low:], arcs[1, low:], arcs[2, low:]
        old_mantissa, old_exponent = mantissa[t, low:], exponent[t, low:]
        new_mantissa, new_exponent = mantissa[t + 1, low:], exponent[t + 1, low:]
        for s in range(high - low):
            stayed, advanced, skipped, top = _incoming(old_mantissa, old_exponent, stay, advance, skip, s)
            factor, shift = exp(emission[s])
            new_mantissa[s + 2], carry = split((stayed + advanced + skipped) * factor)
            new_exponent[s + 2] = at_least(top + shift + carry, zero)
        for s in range(2):  # The next frame reads a little beyond this one's band.
            new_mantissa[s], new_exponent[s] = 1, zero
        edge_mantissa, edge_exponent = mantissa[t + 1, high + 2 :], exponent[t + 1, high + 2 :]
        for s in range(LANES):
            edge_mantissa[s], edge_exponent[s] = 1, zero
    return True


@helper
def _backward(outputs: Any, arcs: Any, size: int, mantissa: Any, exponent: Any, work: Any, posteriors: Any) -> None:
    """Hand the posterior mass back from the exit, split as the forward pass says that it arrived.

    Posteriors lie in [0, 1] and are faint outside a few states, so this pass needs no scores and only a narrow band.
    """
    real = mantissa.dtype.type
    mass, stayed, advanced, skipped = work[1], work[2], work[3], work[4]
    mass[size + 2], low, high = 1, size, size + 1
    for t in range(len(posteriors), 0, -1):
        count = (high - low + LANES - 1) // LANES * LANES
        stay, advance, skip, old = arcs[0, low:], arcs[1, low:], arcs[2, low:], mass[low:]
        row_mantissa, row_exponent = mantissa[t, low:], exponent[t, low:]
        for s in range(count):
            a, b, c, _ = _incoming(row_mantissa, row_exponent, stay, advance, skip, s)
            share, live = old[s + 2] / (a + b + c), old[s + 2] > 0  # Cells outside the band were never written.
            stayed[s + 2] = a * share if live else real(0)
            advanced[s + 2] = b * share if live else real(0)
            skipped[s + 2] = c * share if live else real(0)
        for s in range(count + 2, count + LANES + 2):
            stayed[s] = advanced[s] = skipped[s] = 0
        for s in range(count + LANES):
            arrived = stayed[s] + advanced[s + 1] + skipped[s + 2]
            old[s] = arrived if arrived > real(FAINT) else real(0)
        low, high = max(low - 2, 0), min(high, size)
        while low < high - 1 and mass[low + 2] == 0:
            low += 1
        while low < high - 1 and mass[high + 1] == 0:
            high -= 1
        row, states, held = posteriors[t - 1], outputs[low:high], mass[low + 2 :]
        for s in range(len(states)):
            row[np.uint32(states[s])] += held[s]


@allocating
def _sum(scores: Any, outputs: Any, weights: Any, size: int, posteriors: Any) -> float:
    width = (size + LANES) // LANES * LANES + LANES
    if size > 2 * len(scores) + 1:
        return -np.inf
    arcs, work = np.zeros((3, width), scores.dtype), np.zeros((5, width + 2 * LANES), scores.dtype)
    for kind in range(3):
        for s in range(size + (kind > 0)):  # The exit has no loop.
            arcs[kind, s] = math.exp(weights[kind, s])
    tables = np.empty((2, len(scores) + 1, width + 2), scores.dtype)
    mantissa, exponent = tables[0], tables[1]
    if not _forward(scores, outputs, arcs, size, mantissa, exponent, work[0]):
        return np.nan
    stayed, advanced, skipped, top = _incoming(mantissa[-1], exponent[-1], arcs[0], arcs[1], arcs[2], size)
    if top < IMPOSSIBLE:
        return -np.inf
    if len(posteriors):
        _backward(outputs, arcs, size, mantissa, exponent, work, posteriors)
    return math.log(np.float64(stayed + advanced + skipped)) + np.float64(top) * LN2


@allocating
def _max(scores: Any, outputs: Any, weights: Any, size: int, path: Any) -> float:
    frames = len(scores)
    moves = np.empty((frames + 1, size + 1), np.int8)
    rows = np.full((2, size + 3), -np.inf)
    rows[0, 1] = 0
    emission = np.zeros(size + 1, scores.dtype)
    for t in range(frames + 1):  # The last step enters the exit, which emits nothing.
        low, high = _band(t, frames, size) if t < frames else (size, size + 1)
        if t < frames:
            high = min(high, size)
            if not _gather(scores[t], outputs[low:high], emission):
                return np.nan
        else:
            emission[0] = 0
        old, new, move = rows[t % 2, low:], rows[1 - t % 2, low:], moves[t, low:]
        stay, advance, skip = weights[0, low:], weights[1, low:], weights[2, low:]
        for s in range(high - low):
            stayed, advanced, skipped = old[s + 2] + stay[s], old[s + 1] + advance[s], old[s] + skip[s]
            best = at_least(stayed, advanced)
            move[s] = 2 if skipped > best else (1 if advanced > stayed else 0)
            new[s + 2] = at_least(best, skipped) + emission[s]
        new[0] = new[1] = -np.inf
    total, state = rows[1 - frames % 2, size + 2], size
    if total > -np.inf:
        for t in range(frames, 0, -1):
            state -= moves[t, state]
            path[t - 1] = state
    return total


@kernel
def chain_sum(rows: Any, scores: Any, lengths: Any, chain: Any, totals: Any, posteriors: Any, fill: bool) -> None:
    """For some rows of a batch, the log of the summed probability of all paths, and with `fill` the posteriors."""
    outputs, weights, sizes = chain
    for b in rows:
        frames = lengths[b]
        totals[b] = _sum(scores[b, :frames], outputs[b], weights[b], sizes[b], posteriors[b, : frames * fill])


@kernel
def chain_max(rows: Any, scores: Any, lengths: Any, chain: Any, totals: Any, paths: Any) -> None:
    """For some rows of a batch, the best path and its score. Sums in float64, so that near ties fall rightly."""
    outputs, weights, sizes = chain
    for b in rows:
        totals[b] = _max(scores[b, : lengths[b]], outputs[b], weights[b], sizes[b], paths[b])
