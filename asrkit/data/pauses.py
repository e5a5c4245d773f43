"""Cutting a long recording into pieces at its pauses, reading only a block of it at a time."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

LONG_SECONDS = 40.0  # A longer recording is cut into pieces.
SEGMENT_SECONDS = 20.0  # The longest piece.
STEP = 0.01  # Seconds between levels. The lengths below are in these steps.
BLOCK = 30_000
REACH = 3  # Levels are means over this much to each side.
AROUND = 150  # What is quiet is judged against the loudest and the quietest sound this far to each side.
QUIET = 0.35  # The share of that range, in decibels, below which a sound is quiet.
LEAST_RANGE = 6.0  # Decibels. A sound that varies less is steady noise.
VOID = 60.0  # Decibels below the loudest. No room is so quiet: it is a gap that was edited in.
SHORTEST_PAUSE = 12
LONG_PAUSE = 45  # Always cut.
MARGIN = 50  # The most of a pause that stays with the speech beside it.
SHORTEST_PIECE = 60
OVERLAP = 100  # To each side of a cut that is not in a pause.


class Piece(NamedTuple):
    """Audio that begins at `start` seconds. `shared` is how many of its first seconds the piece before has too."""

    wave: Tensor
    start: float
    shared: float


def pieces(
    read: Callable[[float, float], Tensor], seconds: float, rate: int, longest: float | None
) -> Iterator[list[Piece]]:
    """A block's pieces at a time, in order, none longer than about `longest`. Steady noise and silence are left out.

    Args:
        read: gives the samples between two times.
    """
    hop, at, heard = round(rate * STEP), 0, 0
    step, total = hop / rate, int(seconds * rate) // hop
    while at < total:
        is_last = at + BLOCK >= total - SHORTEST_PIECE
        wave = read(at * step, seconds if is_last else (at + BLOCK) * step)
        levels = _levels(wave.numpy(), hop)
        spans = _spans(levels, max(5 * OVERLAP, int(min(longest or np.inf, SEGMENT_SECONDS) / step)))
        # The block's end is no place to cut, so its last piece is looked at again as the start of the next.
        following, found = total if is_last else at + spans.pop()[0], []
        for start, end in spans:
            # A gap beside the speech would upset its mean. The levels are smoothed, so they reach a little into it.
            sound = np.flatnonzero(levels[start:end] > levels[start:end].max() - VOID)
            start, end = (
                start + sound[0] + REACH * (sound[0] > 0),
                min(end, start + sound[-1] + 1 - REACH * (start + sound[-1] + 1 < end)),
            )
            if end > start and np.ptp(levels[start:end]) > LEAST_RANGE:
                samples = wave[start * hop : end * hop if end < len(levels) else None]
                found.append(Piece(samples, float(at + start) * step, float(max(0, heard - at - start)) * step))
                heard = at + end
        yield found
        at = following


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)


def _levels(wave: np.ndarray, hop: int) -> np.ndarray:
    """Decibels over 70 ms. The difference of samples ignores rumble and hears fricatives."""
    frames = np.diff(wave[: len(wave) // hop * hop].reshape(-1, hop))
    return 10 * np.log10(_around(np.einsum("ij,ij->i", frames, frames) / hop, REACH).mean(1) + 1e-11)


def _spans(levels: np.ndarray, longest: int) -> list[tuple[int, int]]:
    """Stretches that cover the block. They overlap only where there was no pause to cut at."""
    high, low = _around(levels, AROUND).max(1), _around(levels, AROUND).min(1)
    gaps = np.concatenate([[0], np.cumsum(levels < high - VOID)])
    low = np.maximum(low, high - 50)  # A gap would make the room's own noise seem loud.
    quiet = (levels < low + QUIET * (high - low)) | (high - low < LEAST_RANGE)
    pauses = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    pauses = pauses[np.diff(pauses)[:, 0] >= SHORTEST_PAUSE]
    spans, waiting = [], [(0, len(levels), pauses)]
    while waiting:
        start, end, inside = waiting.pop()
        widths, middles = np.diff(inside)[:, 0], inside.sum(1) // 2
        wide = widths > 3 * MARGIN
        widths = widths + LONG_PAUSE * (np.diff(gaps[inside])[:, 0] > 0)
        widths = widths * ((np.minimum(middles - start, end - middles) >= SHORTEST_PIECE) | wide)
        if widths.max(initial=0) >= (LONG_PAUSE if end - start <= longest else 1):
            best = int(widths.argmax())
            left, right = (inside[best] + [MARGIN, -MARGIN] if wide[best] else middles[[best, best]]).tolist()
            waiting += [(right, end, inside[best + 1 :]), (left, right, inside[:0]), (start, left, inside[:best])]
        elif end > start:
            count = 1 if end - start <= longest else -(-(end - start) // (longest - 2 * OVERLAP))
            cuts = np.linspace(start, end, count + 1).astype(int).tolist()
            spans += [(max(start, a - OVERLAP), min(end, b + OVERLAP)) for a, b in pairwise(cuts)]
    return spans
