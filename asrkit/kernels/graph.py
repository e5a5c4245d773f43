"""Sum and max over one sparse graph, with an optional beam. `graphs.graph.Graph` describes the arguments.

Only the states that are alive are visited and stored: frame `t` has the cells `starts[t]` to `starts[t + 1] - 1`.
"""

import math
from typing import Any

import numpy as np

from asrkit.kernels.chain import FAINT
from asrkit.kernels.jit import allocating, helper, inline, kernel
from asrkit.kernels.wide import IMPOSSIBLE, LN2, ZERO, exp, scale, split

# In the max sweep, `exponent` is the natural-log score and `source` the cell before.
CELL = np.dtype([("mantissa", np.float64), ("exponent", np.float64), ("state", np.int32), ("source", np.int32)])


@allocating
def with_room(array: Any, used: int, more: int) -> Any:
    if used + more <= len(array):
        return array
    larger = np.empty(2 * (used + more), array.dtype)
    for index in range(used):
        larger[index] = array[index]
    return larger


@inline
def _add(cell: Any, mantissa: float, exponent: float) -> None:
    top = max(cell.exponent, exponent)
    cell.mantissa = cell.mantissa * scale(cell.exponent - top) + mantissa * scale(exponent - top)
    cell.exponent = top


@inline
def _open(cells: Any, slots: Any, state: int, start: int, end: int, nothing: float) -> tuple[int, int]:
    """The state's cell in the frame that begins at `start`, made if need be, and the frame's new end."""
    slot = slots[state]
    if start <= slot < end and cells[slot].state == state:
        return slot, end
    slots[state], cells[end].state, cells[end].mantissa, cells[end].exponent = end, state, 0.0, nothing
    return end, end + 1


@helper
def _step(cells: Any, slots: Any, graph: Any, arcs: Any, row: Any, span: Any, beam: float, summed: bool) -> int:
    """Make the next frame from the cells in `span`, or the first from none. Returns its end, or -1 for a NaN score."""
    outputs, first, targets, weights, initial, _ = graph
    start = end = span[1]
    nothing = ZERO if summed else -np.inf
    for state in range(len(initial) * (start == 0)):
        if initial[state] > -np.inf:
            slot, end = _open(cells, slots, state, start, end, nothing)
            cells[slot].mantissa, cells[slot].exponent = exp(initial[state]) if summed else (0.0, initial[state])
    for source in range(span[0], start):
        old = cells[source]
        for arc in range(first[old.state], first[old.state + 1]):
            slot, end = _open(cells, slots, targets[arc], start, end, nothing)
            if summed:
                _add(cells[slot], old.mantissa * arcs[arc, 0], old.exponent + arcs[arc, 1])
            elif old.exponent + weights[arc] > cells[slot].exponent:
                cells[slot].exponent, cells[slot].source = old.exponent + weights[arc], source
    best = -np.inf
    for slot in range(start, end):
        cell = cells[slot]
        score = np.float64(row[outputs[cell.state]])
        if not score < np.inf:
            return -1
        if summed:
            factor, score = exp(score)
            cell.mantissa, carry = split(cell.mantissa * factor)
            score += carry
        cell.exponent += score
        best = max(best, cell.exponent)
    floor, kept = max(IMPOSSIBLE, best - (beam / LN2 if summed else beam)), start
    for slot in range(start, end):
        if cells[slot].exponent >= floor:
            cells[kept] = cells[slot]
            kept += 1
    return kept


@allocating
def _forward(scores: Any, graph: Any, arcs: Any, beam: float, summed: bool) -> tuple[Any, Any, bool]:
    size = len(graph[0])
    cells, starts = np.empty(len(scores) * min(size, 64) + 1, CELL), np.zeros(len(scores) + 1, np.int64)
    slots = np.zeros(size, np.int64)
    for t in range(len(scores)):
        cells = with_room(cells, starts[t], size)
        starts[t + 1] = _step(cells, slots, graph, arcs, scores[t], (starts[max(t - 1, 0)], starts[t]), beam, summed)
        if starts[t + 1] <= starts[t]:
            return cells, np.zeros_like(starts), starts[t + 1] >= 0
    return cells, starts, True


@helper
def _backward(cells: Any, starts: Any, graph: Any, arcs: Any, scores: Any, ratios: Any, results: Any) -> None:
    """As for a chain, hand the posterior mass back. `ratios` holds each state's mass over what flowed into it.

    Its third column says for which frame. On entry it holds the posteriors of the last frame's states instead.
    """
    outputs, first, targets = graph[:3]
    posteriors, loops = results
    for t in range(len(scores) - 1, -1, -1):
        now, later = ratios[t % 2], ratios[1 - t % 2]
        for slot in range(starts[t], starts[t + 1]):
            cell = cells[slot]
            mass = later[cell.state, 0] if t == len(scores) - 1 else 0.0
            for arc in range(first[cell.state], first[cell.state + 1] if t < len(scores) - 1 else 0):
                target = targets[arc]
                if later[target, 2] == t + 1:
                    power = cell.exponent + arcs[arc, 1] + later[target, 1]
                    share = 256 * cell.mantissa * arcs[arc, 0] * later[target, 0] * scale(min(power - 8, 0.0))
                    mass += share
                    loops[target] += share * (target == cell.state)
            if mass > FAINT:
                posteriors[t, outputs[cell.state]] += mass
                factor, shift = exp(np.float64(scores[t, outputs[cell.state]]))
                now[cell.state, 0], now[cell.state, 2] = mass * factor / cell.mantissa, t
                now[cell.state, 1] = shift - cell.exponent


@kernel
def graph_sum(scores: Any, graph: Any, beam: float, posteriors: Any, loops: Any) -> float:
    """The log of the summed probability of all paths.

    Unless `posteriors` has no rows, adds to it, and to `loops` how often each state is expected to follow itself.
    """
    weights, final = graph[3], graph[5]
    arcs = np.empty((len(weights), 2))
    for arc in range(len(weights)):
        arcs[arc, 0], arcs[arc, 1] = exp(weights[arc])
    cells, starts, sound = _forward(scores, graph, arcs, beam, True)
    last = range(starts[max(len(scores) - 1, 0)], starts[-1])
    ratios, total = np.zeros((2, len(final), 3)), np.zeros(1, CELL)[0]
    ends, total.exponent = ratios[len(scores) % 2], ZERO
    for slot in last:
        state = cells[slot].state
        factor, shift = exp(final[state])
        ends[state, 0], ends[state, 1] = cells[slot].mantissa * factor, cells[slot].exponent + shift
        _add(total, ends[state, 0], ends[state, 1])
    if total.exponent < IMPOSSIBLE:
        return -np.inf if sound else np.nan
    if len(posteriors):
        for slot in last:
            ends[cells[slot].state, 0] *= scale(ends[cells[slot].state, 1] - total.exponent) / total.mantissa
        _backward(cells, starts, graph, arcs, scores, ratios, (posteriors, loops))
    return math.log(total.mantissa) + total.exponent * LN2


@kernel
def graph_max(scores: Any, graph: Any, beam: float, path: Any) -> float:
    """The score of the best path, whose states go into (T,) `path`."""
    cells, starts, sound = _forward(scores, graph, np.empty((0, 2)), beam, False)
    total, best = -np.inf if sound else np.nan, -1
    for slot in range(starts[max(len(scores) - 1, 0)], starts[-1]):
        if cells[slot].exponent + graph[5][cells[slot].state] > total:
            total, best = cells[slot].exponent + graph[5][cells[slot].state], slot
    for t in range(len(scores) * (best >= 0) - 1, -1, -1):
        path[t], best = cells[best].state, cells[best].source
    return total
