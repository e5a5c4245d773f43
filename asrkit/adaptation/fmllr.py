"""Feature-space maximum likelihood linear regression (Gales, 1998)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.graphs.hmm import SILENCE, state_phones
from asrkit.heads.baum_welch import Expectation
from asrkit.heads.gaussians import Gaussians

LEAST_FRAMES = 300  # Of speech. With fewer there is no adaptation.
PRIOR_FRAMES = 200  # The weight of imagined frames that fit the model as they are.
SILENCE_WEIGHT = 0.02
SWEEPS = 12


def transformed(x: Tensor, transforms: Tensor) -> Tensor:
    """Apply (B, D, D + 1) affine transforms to (B, T, D)."""
    return torch.baddbmm(transforms[:, None, :, -1], x, transforms[:, :, :-1].mT)


class Statistics:
    """What the transforms of some speakers are estimated from."""

    def __init__(self, speakers: int, gaussians: Gaussians, tying: np.ndarray) -> None:
        self.gaussians, dim = gaussians, gaussians.means.shape[2]
        self.weights = np.where(state_phones(tying) > SILENCE, 1.0, SILENCE_WEIGHT)
        self.quadratic = torch.zeros(speakers, dim, dim + 1, dim + 1, dtype=torch.float64)
        self.linear = torch.zeros(speakers, dim, dim + 1, dtype=torch.float64)
        self.frames = torch.zeros(speakers, dtype=torch.float64)

    def add(self, found: Expectation, x: Tensor, speakers: list[int]) -> None:
        """Add (B, T, D) features before any transform, whatever features gave the posteriors."""
        for rows, frames, speaker in zip(
            found.mean_rows(self.gaussians, self.weights), F.pad(x.cpu(), (0, 1), value=1), speakers
        ):
            counted = rows[:, -1] > 0
            self._add(speaker, rows[counted], frames[counted])

    def _add(self, speaker: int, rows: Tensor, frames: Tensor) -> None:
        precisions, pulls = rows[:, :-1].to(frames.dtype).chunk(2, 1)
        for part, weights in zip(frames.split(256), precisions.split(256)):
            outer = (part[:, :, None] * part[:, None]).flatten(1)
            self.quadratic[speaker] -= 2 * (weights.T @ outer).view(self.quadratic.shape[1:])
        self.linear[speaker] += pulls.T @ frames
        self.frames[speaker] += rows[:, -1].sum()

    def solve(self) -> tuple[Tensor, Tensor]:
        """The (speakers, D, D + 1) transforms, and which speakers had enough frames; the others get the identity."""
        quadratic, linear = self._prior()
        inverses = torch.linalg.inv(self.quadratic + PRIOR_FRAMES * quadratic)
        linear, frames = self.linear + PRIOR_FRAMES * linear, self.frames + PRIOR_FRAMES
        speakers, dim, _ = linear.shape
        identity = torch.eye(dim, dim + 1, dtype=torch.float64).expand(speakers, -1, -1)
        result, undo = identity.clone(), identity[:, :, :dim].clone()
        pulled = (inverses @ linear[..., None])[..., 0]
        for row in list(range(dim)) * SWEEPS:  # Each row has a closed form given the others.
            cofactors = undo[:, :, row].clone()
            direction = (inverses[:, row, :, :dim] @ cofactors[..., None])[..., 0]
            a, b = (direction[:, :dim] * cofactors).sum(1), (pulled[:, row, :dim] * cofactors).sum(1)
            new = ((b * b + 4 * a * frames).sqrt() - b)[:, None] / (2 * a[:, None]) * direction + pulled[:, row]
            change = (new - result[:, row])[:, None, :dim] @ undo
            undo -= cofactors[..., None] * change / (1 + change[:, :, row, None])  # Sherman and Morrison.
            result[:, row] = new
        enough = (self.frames >= LEAST_FRAMES) & result.isfinite().flatten(1).all(1)
        return torch.where(enough[:, None, None], result, identity).to(self.gaussians.means), enough

    def _prior(self) -> tuple[Tensor, Tensor]:
        """The statistics of one frame drawn from the model itself, for which the identity is best."""
        model = self.gaussians
        means, variances = (x.flatten(0, 1).cpu().double() for x in (model.means, model.variances))
        weights = (model.weights.cpu() * torch.from_numpy(self.weights)[:, None]).flatten()
        means, variances, weights = means[weights > 0], variances[weights > 0], weights[weights > 0] / weights.sum()
        points, precisions = F.pad(means, (0, 1), value=1), weights[:, None] / variances
        quadratic = torch.stack([points.T @ (points * column[:, None]) for column in precisions.T])
        return quadratic + F.pad(precisions.T @ variances, (0, 1)).diag_embed(), (precisions * means).T @ points
