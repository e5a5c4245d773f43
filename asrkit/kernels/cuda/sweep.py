"""Sum and max over chains and graphs in Triton.

As in `kernels.wide`, a probability is a float32 mantissa and exponent. One program sweeps one utterance in one
direction, so the forward and backward sweeps run side by side. A second kernel multiplies them. It adds posteriors up
as whole numbers, whose sum does not depend on the order of the threads.

A graph reaches the kernels as `(neighbours, weights, ends, size, width, backward)`, already moved to one utterance
and direction. A chain has only `weights`, in its own layout; see `Arcs` for the rest.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

ZERO = tl.constexpr(-1e37)
IMPOSSIBLE = tl.constexpr(-1e36)
NO_ARC = tl.constexpr(float("-inf"))
LN2 = tl.constexpr(0.6931471805599453)

MOST_RESIDENT = 8192  # States times arcs into each, up to which a sweep stays in registers.
BLOCK = 1024
TILE = (16, 128)  # Frames and states that one program multiplies.


class Arcs(NamedTuple):
    """A batch of graphs as the kernels read them.

    Attributes:
        outputs, sizes: (B, S) and (B,).
        weights: a chain's own, or (2, B, K, S) for the K arcs into each state and then for those out of it.
        neighbours, ends: (2, B, K, S) the other end of those arcs, and (2, B, S) the initial and final weights.
        stays: (B, S) the weight of each state's arc to itself, if those arcs are to be counted.
    """

    outputs: Tensor
    sizes: Tensor
    weights: Tensor
    neighbours: Tensor | None = None
    ends: Tensor | None = None
    stays: Tensor | None = None


@triton.jit
def _wide(x):
    power = tl.maximum(x, ZERO) * (1 / LN2)
    whole = tl.floor(power)
    return tl.where(x < float("inf"), tl.exp2(power - whole), float("nan")), whole


@triton.jit
def _join(m, e, other_m, other_e, MAX: tl.constexpr):
    top = tl.maximum(e, other_e)
    a, b = m * tl.exp2(e - top), other_m * tl.exp2(other_e - top)
    return (tl.maximum(a, b, tl.PropagateNan.ALL) if MAX else a + b), top


@triton.jit
def _emit(m, e, score):
    """Multiply by a frame's score, and bring the mantissa back into [1, 2)."""
    factor, shift = _wide(score)
    m = m * factor
    carry = ((m.to(tl.int32, bitcast=True) >> 23) - 127).to(tl.float32)
    return m * tl.exp2(-carry), tl.maximum(e + shift + carry, ZERO)


@triton.jit
def _graph(neighbours, weights, ends, sizes, width, degree, backward, BANDED: tl.constexpr):
    b = tl.program_id(0).to(tl.int64)
    size = tl.load(sizes + b).to(tl.int32)
    if BANDED:
        return neighbours, weights + b * 3 * (width + 1), ends, size, width, backward
    else:
        row = (backward * tl.num_programs(0) + b) * width
        return neighbours + row * degree, weights + row * degree, ends + row, size, width, backward


@triton.jit
def _arc(graph, k, s, live, BANDED: tl.constexpr):
    """The state that arc `k` brings to state `s`, and its weight."""
    neighbours, weights, _, size, width, backward = graph
    if BANDED:
        other = s + k * (2 * backward - 1)
        live = live & (other >= 0) & (other < size)
        weight = tl.load(weights + k * (width + 1) + tl.maximum(s, other), live, NO_ARC)
    else:
        other = tl.load(neighbours + k * width + s, live, 0)
        weight = tl.load(weights + k * width + s, live, NO_ARC)
    m, e = _wide(weight)
    return tl.where(live, other, 0), m, e


@triton.jit
def _start(graph, s, BANDED: tl.constexpr):
    """The weight with which a sweep begins in each state."""
    _, weights, ends, size, width, backward = graph
    if BANDED:
        k = tl.where(backward == 1, size - s, s + 1)
        weight = tl.load(weights + k * (width + 1) + tl.where(backward == 1, size, s), (s < size) & (k < 3), NO_ARC)
    else:
        weight = tl.load(ends + s, s < size, NO_ARC)
    return _wide(weight)


@triton.jit
def _load(row, width, s, live):
    return tl.load(row + s, live, 1.0), tl.load(row + width + s, live, ZERO)


@triton.jit
def _store(row, width, s, live, m, e):
    tl.store(row + s, m, live)
    tl.store(row + width + s, e, live)


@triton.jit(do_not_specialize=["row_step", "frame_step", "frames", "width", "degree"])
def sweep_kernel(
    scores, row_step, frame_step, lengths, outputs, sizes, weights, neighbours, ends, tables, frames, width, degree,
    BLOCK: tl.constexpr, RESIDENT: tl.constexpr, STAGES: tl.constexpr, BANDED: tl.constexpr, MAX: tl.constexpr,
):  # fmt: skip
    """Fill (directions, B, T, 2, S) `tables`. `RESIDENT` is the number of arcs held in registers, or 0."""
    b, backward = tl.program_id(0).to(tl.int64), tl.program_id(1)
    graph = _graph(neighbours, weights, ends, sizes, width, degree, backward, BANDED)
    size, length = graph[3], tl.load(lengths + b).to(tl.int32)
    first, turn = (backward * (length - 1)).to(tl.int64), 1 - 2 * backward
    table = tables + (backward * tl.num_programs(0) + b) * frames * 2 * width
    if RESIDENT:
        s = tl.arange(0, BLOCK)
        live = s < size
        column = scores + b * row_step + tl.load(outputs + b * width + s, live, 0)
        arcs = ()
        for k in tl.static_range(RESIDENT):
            arcs = arcs + (_arc(graph, k, s, live & (k < degree), BANDED),)
        m, e = _start(graph, s, BANDED)
        for step in tl.range(length, num_stages=STAGES):
            t = first + step * turn
            held_m, held_e = _emit(m, e, tl.load(column + t * frame_step, live, 0.0))
            _store(table + t * 2 * width, width, s, live, held_m, held_e)
            for k in tl.static_range(RESIDENT):
                other, arc_m, arc_e = arcs[k]
                sent_m, sent_e = tl.gather(held_m, other, 0) * arc_m, tl.gather(held_e, other, 0) + arc_e
                if k == 0:
                    m, e = sent_m, sent_e
                else:
                    m, e = _join(m, e, sent_m, sent_e, MAX)
    else:
        for step in tl.range(length, num_stages=1):
            t = first + step * turn
            for start in tl.range(0, size, BLOCK, num_stages=1):
                s = start + tl.arange(0, BLOCK)
                live = s < size
                m, e = _start(graph, tl.where(step == 0, s, size), BANDED)
                for k in tl.range(tl.where(step == 0, 0, degree), num_stages=1):
                    other, arc_m, arc_e = _arc(graph, k, s, live, BANDED)
                    old_m, old_e = _load(table + (t - turn) * 2 * width, width, other, live)
                    m, e = _join(m, e, old_m * arc_m, old_e + arc_e, MAX)
                column = scores + b * row_step + tl.load(outputs + b * width + s, live, 0)
                m, e = _emit(m, e, tl.load(column + t * frame_step, live, 0.0))
                _store(table + t * 2 * width, width, s, live, m, e)
            tl.debug_barrier()  # The next frame reads what other threads wrote in this one.


@triton.jit
def _best(m, e):
    """The place of the largest of some probabilities, that one, and their sum, over one exponent."""
    top = tl.max(e, 0)
    m = m * tl.exp2(e - top)
    return tl.argmax(m, 0), tl.max(m, 0), tl.sum(m, 0), top


@triton.jit(do_not_specialize=["frames", "width", "degree"])
def finish_kernel(
    lengths, sizes, weights, neighbours, ends, tables, totals, paths, frames, width, degree,
    BLOCK: tl.constexpr, DEGREE: tl.constexpr, BANDED: tl.constexpr, MAX: tl.constexpr,
):  # fmt: skip
    """Leave the last frame by the exit. (3, B) `totals` gets logs, mantissas and exponents. A max also traces back."""
    b = tl.program_id(0).to(tl.int64)
    forward = _graph(neighbours, weights, ends, sizes, width, degree, 0, BANDED)
    backward = _graph(neighbours, weights, ends, sizes, width, degree, 1, BANDED)
    size, length, table = forward[3], tl.load(lengths + b).to(tl.int64), tables + b * frames * 2 * width
    empty = tl.full((), NO_ARC, tl.float32)
    if BANDED:  # Without frames, a path may still go straight from the entry to the exit.
        empty = tl.load(forward[1] + (size + 1) * (width + 1) + size, (length == 0) & (size < 2), NO_ARC)
    m, e = _wide(empty)
    state = tl.zeros((), tl.int32)
    for start in range(0, tl.where(length > 0, size, 0), BLOCK):
        s = start + tl.arange(0, BLOCK)
        held_m, held_e = _load(table + (length - 1) * 2 * width, width, s, s < size)
        exit_m, exit_e = _start(backward, s, BANDED)
        place, most, summed, top = _best(held_m * exit_m, held_e + exit_e)
        state = tl.where(most * tl.exp2(tl.minimum(top - e, 9.0)) > m, start + place, state)
        m, e = _join(m, e, most + 0 * summed if MAX else summed, top, MAX)  # A maximum alone would hide a NaN.
    total = tl.where((e < IMPOSSIBLE) & (m == m), NO_ARC, (tl.log2(m) + e) * LN2)
    tl.store(totals + b, total)
    tl.store(totals + tl.num_programs(0) + b, m)
    tl.store(totals + 2 * tl.num_programs(0) + b, e)
    if MAX:
        k = tl.arange(0, DEGREE)
        for step in range(tl.where(total > NO_ARC, length, 0)):
            t = length - 1 - step
            tl.store(paths + b * frames + t, state)
            other, arc_m, arc_e = _arc(forward, k, state + 0 * k, k < degree, BANDED)
            old_m, old_e = _load(table + (t - 1) * 2 * width, width, other, (k < degree) & (t > 0))
            state = tl.sum(tl.where(k == _best(old_m * arc_m, old_e + arc_e)[0], other, 0), 0)


@triton.jit(do_not_specialize=["row_step", "frame_step", "count_row", "count_frame", "batch", "frames", "width"])
def posterior_kernel(
    scores, row_step, frame_step, lengths, outputs, sizes, stays, tables, totals, counts, count_row, count_frame, loops,
    batch, frames, width, FRAMES: tl.constexpr, STATES: tl.constexpr, LOOPS: tl.constexpr,
):  # fmt: skip
    """Add a tile's posteriors to (B, T, V) `counts`, and write its part of (B, tiles, S) `loops`."""
    tiles = tl.cdiv(frames, FRAMES)
    b, tile = (tl.program_id(0) // tiles).to(tl.int64), (tl.program_id(0) % tiles).to(tl.int64)
    t, states = tile * FRAMES + tl.arange(0, FRAMES)[:, None], tl.program_id(1) * STATES + tl.arange(0, STATES)
    length, inside = tl.load(lengths + b), states < tl.load(sizes + b)
    total_m, total_e = tl.load(totals + batch + b), tl.load(totals + 2 * batch + b)
    s, live = states[None, :], (t < tl.where(tl.load(totals + b) > NO_ARC, length, 0)) & inside[None, :]
    row, other = tables + (b * frames + t) * 2 * width, batch.to(tl.int64) * frames * 2 * width
    before_m, before_e = _load(row, width, s, live)
    after_m, after_e = _load(row + other, width, s, live)
    # Both sweeps hold this frame's score, so it is divided out once.
    column = tl.load(outputs + b * width + states, inside, 0)[None, :]
    factor, shift = _wide(tl.load(scores + b * row_step + t * frame_step + column, live, 0.0))
    power = tl.where(tl.minimum(before_e, after_e) < IMPOSSIBLE, ZERO, before_e - total_e + (after_e - shift))
    units = before_m * after_m / (factor * total_m) * tl.exp2(tl.minimum(power, 30.0) + 30) + 0.5
    units = tl.where(live, tl.minimum(units, 2.0**30), 0.0).to(tl.int32)
    tl.atomic_add(counts + b * count_row + t * count_frame + column, units, units > 0, "relaxed")
    if LOOPS:
        next_m, next_e = _load(row + other + 2 * width, width, s, live & (t + 1 < length))
        stay_m, stay_e = _wide(tl.load(stays + b * width + states, inside, NO_ARC)[None, :])
        stayed = before_m * stay_m * next_m / total_m * tl.exp2(tl.minimum(before_e - total_e + stay_e + next_e, 30.0))
        tl.store(loops + (b * tiles + tile) * width + states, tl.sum(tl.where(live, stayed, 0.0), 0), inside)


def form(width: int, degree: int, banded: bool) -> dict[str, Any]:
    """How `sweep_kernel` is compiled for graphs of this many states, with at most `degree` arcs at each."""
    block, held = max(32, triton.next_power_of_2(width)), 3 if banded else max(4, triton.next_power_of_2(degree))
    block, held = (block, held) if held <= 16 and block * held <= MOST_RESIDENT else (BLOCK, 0)
    return {"BLOCK": block, "RESIDENT": held, "STAGES": 4, "BANDED": banded, "num_warps": min(16, max(1, block // 64))}


def sweep(arcs: Arcs, scores: Tensor, lengths: Tensor, summed: bool, details: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The (B,) totals, and then for a max the (B, T) path.

    For a sum with `details`, it is the (B, T, V) posteriors in units of `2 ** -30` and the (B, S) loop counts.
    """
    scores = scores if scores.stride(2) == 1 else scores.contiguous()
    (batch, frames, _), width, banded = scores.shape, arcs.outputs.shape[1], arcs.neighbours is None
    outputs, sizes, weights, neighbours, ends, stays = ((arcs.weights if x is None else x).contiguous() for x in arcs)
    degree, lengths, nothing = weights.shape[-2], lengths.long().contiguous(), scores.new_empty(0)
    tables, totals = scores.new_empty(1 + (summed and details), batch, frames, 2, width), scores.new_empty(3, batch)
    paths = lengths if summed else lengths.new_full((batch, frames), -1)
    source, graph = (scores, *scores.stride()[:2], lengths, outputs, sizes), (weights, neighbours, ends, tables)
    with torch.cuda.device_of(scores):
        sweep_kernel[batch, len(tables)](
            *source, *graph, frames, width, degree, MAX=not summed, **form(width, degree, banded)
        )
        finish_kernel[(batch,)](
            *(lengths, sizes, *graph, totals, paths, frames, width, degree),
            *(256, max(4, triton.next_power_of_2(degree)), banded, not summed),
            num_warps=1,
        )
        if not (summed and details):
            return totals[0], nothing if summed else paths, nothing
        counts, tiles = torch.zeros_like(scores, dtype=torch.int32), triton.cdiv(frames, TILE[0])
        counting = arcs.stays is not None
        loops = scores.new_zeros(batch, tiles, width) if counting else totals
        posterior_kernel[batch * tiles, triton.cdiv(width, TILE[1])](
            *source, stays, tables, totals, counts, *counts.stride()[:2], loops, batch, frames, width, *TILE, counting
        )
    return totals[0], counts, loops.sum(1) if counting else nothing
