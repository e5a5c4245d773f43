"""What the boundary classifiers see (Lo and Wang, 2007): 45 values for a frame, and 92 for a boundary.

Two of a frame's values differ between clusters of transitions. Until a cluster is known, a frame holds in their place
every band's entropy and energy, from which `specific` makes them.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.frontends import MFCC
from asrkit.frontends.base import differences

BANDS = 16
CEPSTRA, COMMON = 39, 43
FRAME = COMMON + 2 * BANDS
ENTROPIES, ENERGIES = slice(COMMON, COMMON + BANDS), slice(COMMON + BANDS, FRAME)
RAW = 2 * FRAME + 2


@cache
def frontend(sample_rate: int) -> Any:
    return MFCC(sample_rate=sample_rate, window_ms=20, hop_ms=5, deltas=2, normalize="utterance")


@torch.no_grad()
def boundary_vectors(wave: Tensor, sample_rate: int) -> np.ndarray:
    """(T + 1, RAW) for each position on the clock of `frontend`: its left frame, its right frame, and two more."""
    mfcc = frontend(sample_rate)
    cepstra, count = mfcc(wave[None], torch.tensor([len(wave)]))
    frames = torch.nn.functional.pad(wave, (0, mfcc.size)).unfold(0, mfcc.size, mfcc.hop)[: int(count)]
    frames = frames - frames.mean(1, keepdim=True)
    magnitudes = torch.fft.rfft(mfcc.windowed(frames, mfcc.fft_size))[:, 1:].abs() + 1
    power = magnitudes.square()
    shares = power / power.sum(1, keepdim=True)
    entropies, energies = (x.unflatten(1, (BANDS, -1)).sum(2) for x in (-shares * shares.log(), power))
    crossings = (frames[:, 1:] * frames[:, :-1] < 0).float().mean(1)
    bisector = (magnitudes.cumsum(1) < magnitudes.sum(1, keepdim=True) / 2).float().mean(1)
    peaks = ((frames[:, 1:-1] > frames[:, :-2]) & (frames[:, 1:-1] > frames[:, 2:])).float().mean(1)
    burst = (4 * peaks + cepstra[0, :, 0]) / 5
    scalars = torch.stack([crossings, bisector, burst, entropies.sum(1)], 1)
    values = torch.cat([cepstra[0], scalars, entropies, energies.log() - energies.log().mean(0)], 1)
    change = differences(cepstra[..., :13], count)[0].square().sum(1)
    right = torch.arange(int(count) + 1).clamp(max=int(count) - 1)
    left = (right - 1).clamp(min=0)
    divergence = ((shares[left] - shares[right]) * (shares[left] / shares[right]).log()).sum(1)
    both = torch.stack([divergence, change[left] + change[right]], 1).add(0.01).log()
    return torch.cat([values[left], values[right], both], 1).numpy()


def specific(raw: np.ndarray, entropy_weights: np.ndarray, band: int) -> np.ndarray:
    """(..., 92) with one cluster's weighted entropy and subband energy."""
    parts = []
    for frame in (raw[..., :FRAME], raw[..., FRAME:-2]):
        parts += [
            frame[..., :COMMON],
            frame[..., ENTROPIES] @ entropy_weights[:, None],
            frame[..., ENERGIES][..., [band]],
        ]
    return np.concatenate([*parts, raw[..., -2:]], -1)


def cepstra_at(vectors: np.ndarray, times: np.ndarray, sample_rate: int) -> Tensor:
    """(N, 39) the MFCCs of the frames that hold these times."""
    clock = frontend(sample_rate).clock
    frames = ((times - clock.offset) // clock.step).astype(int).clip(0, len(vectors) - 1)
    return torch.from_numpy(vectors[frames, FRAME : FRAME + CEPSTRA])
