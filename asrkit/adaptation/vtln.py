"""Vocal tract length normalisation: each speaker's warp, by likelihood under a small GMM (Wegmann and others, 1996)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.frontends import MFCC
from asrkit.heads.gaussians import Gaussians, expanded

WARPS = torch.from_numpy(np.geomspace(0.72, 1.6, 25)).float()
TOP_HZ = 4200.0  # Of the band that is judged, which even the largest warp keeps below the Nyquist frequency.
MIXTURES, ROUNDS = 32, 3
LEAST_FRAMES, MOST_FRAMES = 20, 1500  # Loud ones, of a speaker.


@cache
def _analysis(sample_rate: int) -> tuple[Any, Tensor]:
    mfcc = MFCC(12, 20, sample_rate=sample_rate, low_hz=200, high_hz=min(TOP_HZ, 0.35 * sample_rate))
    return mfcc, mfcc.warped_filters(WARPS)


@torch.no_grad()
def _views(waves: Sequence[Tensor], sample_rate: int) -> Tensor:
    """(warps, N, D) the louder half of a speaker's frames under each warp.

    Each view is standardised. That stands in for the Jacobian, without which a warp could win by flattening the sound.
    """
    mfcc, filters = _analysis(sample_rate)
    frames = torch.cat([mfcc.framed(wave)[::2] for wave in waves] or [torch.zeros(1, mfcc.size)])
    power = torch.fft.rfft(mfcc.windowed(frames, mfcc.fft_size)).abs().square()
    levels = power[:, mfcc.hertz < 1500].sum(1)
    power = power[levels > levels.median().clamp(min=mfcc.floor)]
    x = (power[:: 1 + len(power) // MOST_FRAMES] @ filters).clamp(min=mfcc.floor).log() @ mfcc.cosines[:, 1:]
    x = x - x.mean(1, keepdim=True)
    return x * (x.square().mean(1, keepdim=True) + 1e-4).rsqrt()


def _best(table: Tensor, views: Tensor) -> float:
    """The top of a parabola through the likelihoods around the best warp."""
    if views.shape[1] < LEAST_FRAMES:
        return 1.0
    scores = (expanded(views) @ table.T).logsumexp(-1).mean(1).double().numpy()
    best = int(scores[1:-1].argmax()) + 1
    before, top, after = scores[best - 1 : best + 2]
    shift = np.clip((after - before) / max(2 * (2 * top - before - after), 1e-9), -1, 1)
    return round(float(WARPS[best] * (WARPS[1] / WARPS[0]) ** shift), 3)


def _mixture(x: Tensor) -> Tensor:
    gaussians, rows = Gaussians(x.shape[1], 1, MIXTURES), expanded(x)
    for size in np.geomspace(2, min(MIXTURES, 2 + len(x) // 100), 5).round().repeat(3):
        gaussians.split(torch.tensor([int(size)]))
        moments = (rows @ gaussians.table()[0].T).softmax(1).T @ rows
        gaussians.update(moments[None].double(), torch.tensor([len(x)]), torch.tensor(0.05), 3)
    return gaussians.table()[0]


@dataclass(frozen=True)
class Tracts:
    """A GMM, as a row of `Gaussians.table`, of training speech that was warped to the mean speaker's tract."""

    table: np.ndarray
    sample_rate: int

    @classmethod
    def fit(cls, speakers: Sequence[Sequence[Tensor]], sample_rate: int) -> "Tracts | None":
        """From some waves of each speaker. None if they hold too little sound."""
        views = [x for waves in speakers if (x := _views(waves, sample_rate)).shape[1] >= LEAST_FRAMES]
        if not views:
            return None
        warps = np.ones(len(views))
        for done in range(1, ROUNDS + 1):
            table = _mixture(torch.cat([x[(WARPS / warp).log().abs().argmin()] for x, warp in zip(views, warps)]))
            if done < ROUNDS:
                warps = np.array([_best(table, x) for x in views])
                warps /= np.exp(np.log(warps).mean())
        return cls(table.numpy(), sample_rate)

    def warp(self, waves: Sequence[Tensor]) -> float:
        """By how much this speaker's formants lie higher than the training speakers'."""
        return _best(torch.from_numpy(self.table), _views(waves, self.sample_rate))
