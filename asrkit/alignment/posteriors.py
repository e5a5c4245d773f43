"""Where the boundaries of a fixed phone sequence probably lie.

The expected boundary error is a sum over boundaries, so the segmentation that minimises it (Kuo and Wang, 2006) puts
each at the median of its own posterior. Positions count frames: boundary `t` lies between frames `t - 1` and `t`.
"""

import numpy as np
import torch
from torch import Tensor

from asrkit.graphs.chain import Chain
from asrkit.graphs.sweeps import posteriors

REACH = 0.06  # Seconds to each side within which durations may move a boundary.


def state_posteriors(scores: Tensor, stay: Tensor) -> np.ndarray:
    """(T, S) for a row of states with (T, S) scores and (S,) probabilities of staying."""
    size = len(stay)
    weights = scores.new_full((1, 3, size + 1), -torch.inf)
    weights[0, 0, :-1], weights[0, 1, 0], weights[0, 1, 1:] = stay.log(), 0, (-stay).log1p()
    chain = Chain(torch.arange(size)[None], weights, torch.tensor([size]))
    return posteriors(chain, scores[None], torch.tensor([len(scores)]))[1][0].numpy()


def boundary_posteriors(states: np.ndarray, phones: int) -> np.ndarray:
    """(phones - 1, T) the probability of each position for each inner boundary."""
    passed = states.reshape(len(states), phones, -1).sum(2)[:, :0:-1].cumsum(1)[:, ::-1]
    return np.diff(passed, axis=0, prepend=0).clip(0).T


def medians(chances: np.ndarray) -> np.ndarray:
    """Of each row, with a position's probability spread over half a frame to each side."""
    totals = chances.cumsum(1)
    rows, places = np.arange(len(chances)), (totals >= totals[:, -1:] / 2).argmax(1)
    return places + 0.5 - (totals[rows, places] - totals[:, -1] / 2) / chances[rows, places].clip(1e-30)


def with_durations(chances: np.ndarray, step: float, models: np.ndarray, weight: float) -> np.ndarray:
    """The medians once each inner phone's length is weighed by (phones, 2) means and deviations of its log seconds."""
    reach = round(REACH / step)
    places = medians(chances).round().astype(int)[:, None] + np.arange(-reach, reach + 1)
    inside = (places > 0) & (places < chances.shape[1])
    own = np.take_along_axis(chances, places * inside, 1) * inside + 1e-12 * inside
    lengths = (places[1:, None] - places[:-1, :, None]) * step
    means, deviations = models[1:-1].T[..., None, None]
    links = np.exp(-0.5 * weight * (((np.log(lengths.clip(step)) - means) / deviations) ** 2).clip(max=25)) * (
        lengths > 0
    )
    before, after = own.copy(), np.ones_like(own)
    for i in range(len(links)):
        before[i + 1] *= before[i] / before[i].sum() @ links[i]
        after[-i - 2] = links[-i - 1] @ (own[-i - 1] * after[-i - 1] / after[-i - 1].sum())
    return places[:, 0] + medians(before * after)
