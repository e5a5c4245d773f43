"""Minimum boundary error training (Kuo and Wang, 2006) of a GMM, by extended Baum-Welch.

Where both keep the phones in order, the summed distance between a path's boundaries and the true ones equals the sum
over frames of how many phones the path is ahead or behind. So the expected error's gradient is the change in the
posteriors when that count, times a small number, is taken from the scores.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from asrkit.alignment.posteriors import state_posteriors
from asrkit.heads import GMM
from asrkit.heads.baum_welch import Accumulators, Expectation
from asrkit.heads.gaussians import expanded

NUDGE = 1e-4
DAMPING = 2.0  # Times a Gaussian's count of frames that would raise the error: the weight of its old values.
PRIOR_FRAMES = 400.0  # More of that weight, so that a rare state hardly moves.
FURTHEST = 3  # Phones. A path that is further off counts as no worse.


def gains(scores: Tensor, stay: Tensor, truth: np.ndarray, states: int) -> np.ndarray:
    """(T, S) by how much the expected error, in frames, falls as each of the scores rises.

    Args:
        truth: (T,) the place of each frame's true phone in the sequence.
    """
    errors = torch.from_numpy(np.abs(np.arange(len(stay)) // states - truth[:, None]).clip(max=FURTHEST))
    scores, stay = scores.double(), stay.double()
    return (state_posteriors(scores - NUDGE * errors.double(), stay) - state_posteriors(scores, stay)) / NUDGE


def improve(head: GMM, examples: Iterable[tuple[Tensor, Tensor, np.ndarray]], scale: float) -> None:
    """One update from utterances' (T, D) features, (N,) phones and (T,) true places."""
    gaussians, tying = head.gaussians, head.tying[:, 0, 0].long()
    table, sums = gaussians.table().numpy(), [Accumulators(gaussians), Accumulators(gaussians)]
    for x, phones, truth in examples:
        row = tying[phones].flatten()
        found = gains(scale * gaussians(x[None], columns=row[None])[0], head.stay[row], truth, tying.shape[1])
        for side, signed in zip(sums, (found, -found)):
            frames, places = np.nonzero(signed > 1e-3)
            pairs = frames, row.numpy()[places], signed[frames, places]
            side.add(Expectation(table, expanded(x).numpy(), np.zeros(1), *pairs, np.zeros((1, len(head.stay)))))
    better, worse = (torch.from_numpy(side.moments) for side in sums)
    means, variances = (part[:, : table.shape[1]] for part in (gaussians.means, gaussians.variances))
    old = torch.cat([variances + means**2, means, torch.ones_like(means[..., :1])], -1)
    moments = better - worse + (DAMPING * worse[..., -1:] + PRIOR_FRAMES) * old
    squares, firsts = (moments[..., :-1] / moments[..., -1:]).chunk(2, -1)
    variances.copy_((squares - firsts**2).maximum(variances / 2))
    means.copy_(firsts)
