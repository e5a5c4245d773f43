"""Sharing a long transcript out among the pieces of its recording, with only a minute or two in view at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit.alignment.forced import Aligner
from asrkit.alignment.script import BETWEEN
from asrkit.data.pauses import Piece

WINDOW, UNSETTLED = 60.0, 15.0  # Seconds in view, and those at its end where the path may still change.
FASTEST = {False: 6, True: 25}  # Words and phones in a second.


class Share(NamedTuple):
    start: float
    end: float
    units: Sequence[str]


class _View:
    """The frames that have no words yet, each with its time, and the pieces that they belong to."""

    def __init__(self, aligner: Aligner, units: Sequence[str], of_phones: bool) -> None:
        self.aligner, self.units, self.of_phones, self.step = aligner, units, of_phones, aligner.model.clock.step
        self.scores, self.times, self.pieces = torch.empty(0), np.empty(0), list[list[float]]()

    def add(self, piece: Piece, scores: Tensor) -> None:
        times = piece.start + self.aligner.model.clock.middles(len(scores))
        start = piece.start + piece.shared / 2
        old, new = self.times < (start if piece.shared else np.inf), times >= start
        if piece.shared and self.pieces:
            self.pieces[-1][1] = start
        self.scores = torch.cat([self.scores[: old.sum()], self.aligner.prepared(scores)[(~new).sum() :]])
        self.times = np.concatenate([self.times[old], times[new]])
        self.pieces.append([start, piece.start + len(piece.wave) / self.aligner.model.sample_rate])

    def settle(self, finish: bool) -> Iterator[Share]:
        most = int(len(self.times) * self.step * FASTEST[self.of_phones])
        if finish and len(self.units) > 2 * most + 10:
            raise ValueError(f"the transcript is too long for its audio, which ends before {self.units[most]!r}")
        script = self.aligner.script(self.units if finish else self.units[:most], self.of_phones)
        path = self.aligner.path(script, self.scores, finish)
        owners = np.array(script.owners)[path.nodes]
        said = np.flatnonzero(owners != BETWEEN)
        firsts, lasts = (said[np.diff(owners[said], **{side: -9}) != 0] for side in ("prepend", "append"))
        starts, ends = self.times[path.starts[firsts]] - self.step / 2, self.times[path.ends[lasts] - 1] + self.step / 2
        limit, done = np.inf if finish else self.times[-round(UNSETTLED / self.step)], 0
        while self.pieces and self.pieces[0][1] <= limit:
            start, end = self.pieces.pop(0)
            count = int(np.searchsorted((starts + ends) / 2, end)) if self.pieces else len(starts)
            # Where a word lies across the cut, the cut moves to its edge.
            end = max(end, ends[count - 1] if count else 0)
            if self.pieces and count < len(starts):
                end, self.pieces[0][0] = min(end, starts[count]), min(max(self.pieces[0][0], end), starts[count])
            if count > done:
                yield Share(start, end, self.units[done:count])
            done = max(done, count)
        kept = self.times >= (self.pieces[0][0] if self.pieces else np.inf)
        self.units, self.scores, self.times = self.units[done:], self.scores[(~kept).sum() :], self.times[kept]


def shares(
    aligner: Aligner, scored: Iterable[tuple[Piece, Tensor]], units: Sequence[str], of_phones: bool
) -> Iterator[Share]:
    """Stretches of the recording, in order, each with the words or phones that are said in it."""
    view = _View(aligner, units, of_phones)
    for piece, scores in scored:
        if len(view.times) * view.step > WINDOW:
            yield from view.settle(finish=False)
        if not view.units:
            return
        view.add(piece, scores)
    if not view.pieces:
        raise ValueError("the audio holds no speech")
    yield from view.settle(finish=True)
