"""From the best path's boundaries to better ones: posterior medians, durations, and boundary classifiers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.alignment import features, posteriors, svm
from asrkit.frames import Clock
from asrkit.heads.gaussians import expanded

CANDIDATES = np.arange(-2, 3)  # Frames of 5 ms.
FURTHEST = 0.01  # Seconds by which a classifier may move a boundary.


@dataclass
class Evidence:
    """One utterance on the best path's row of states.

    Attributes:
        scores, stay: (T, S) and (S,) for those states, the same number for each phone.
        tokens, starts: each phone, and the frame in which the best path enters it.
    """

    scores: Tensor
    stay: Tensor
    tokens: np.ndarray
    starts: np.ndarray
    clock: Clock
    wave: Tensor
    sample_rate: int

    @cached_property
    def vectors(self) -> np.ndarray:
        return features.boundary_vectors(self.wave, self.sample_rate)


@dataclass(frozen=True)
class Refiner:
    """Each step is off at 0.

    Attributes:
        scale: the factor on the frame scores under which the posterior is taken.
        spectra, spectrum_weight: (phones * states, 79) a Gaussian over MFCCs for each state, as `Gaussians.table` has
            them, and the factor on their scores. They give a network with long frames its sharp edges.
        durations, duration_weight: (phones, 2) the mean and deviation of each one's log seconds, and their power.
        machines, sharpness: the result of `svm.train_machines`. A boundary moves to the mean of its five candidates
            under the softmax of `sharpness` times their scores, so a large one picks the highest.
    """

    scale: float = 0.0
    spectra: Any = None
    spectrum_weight: float = 0.0
    durations: Any = None
    duration_weight: float = 0.0
    machines: Any = None
    sharpness: float = 0.0

    def __call__(self, evidence: Evidence) -> np.ndarray:
        """The seconds of the inner boundaries, which keep their order and leave no phone empty."""
        places, tokens, clock = evidence.starts[1:], evidence.tokens, evidence.clock
        if self.scale and len(places):
            scores = self.scale * evidence.scores
            if self.spectrum_weight:
                scores = scores + self.spectrum_weight * self._spectral_scores(evidence)
            states = posteriors.state_posteriors(scores, evidence.stay)
            chances = posteriors.boundary_posteriors(states, len(tokens))
            places = posteriors.medians(chances)
            if self.duration_weight:
                places = posteriors.with_durations(chances, clock.step, self.durations[tokens], self.duration_weight)
        times = clock.offset + places * clock.step
        return self._classified(evidence, times) if self.sharpness and len(times) else times

    def _spectral_scores(self, evidence: Evidence) -> Tensor:
        (frames, size), clock = evidence.scores.shape, evidence.clock
        x = features.cepstra_at(evidence.vectors, clock.middles(frames), evidence.sample_rate)
        states = size // len(evidence.tokens)
        return (
            expanded(x)
            @ torch.from_numpy(self.spectra[(states * evidence.tokens[:, None] + np.arange(states)).ravel()]).T
        )

    def _classified(self, evidence: Evidence, times: np.ndarray) -> np.ndarray:
        clock, tokens = features.frontend(evidence.sample_rate).clock, evidence.tokens
        places = ((times - clock.offset) / clock.step).round().astype(int)[:, None] + CANDIDATES
        candidates = evidence.vectors[places.clip(0, len(evidence.vectors) - 1)]
        found = self.sharpness * svm.scores(self.machines, np.stack([tokens[:-1], tokens[1:]], 1), candidates)
        weights = np.exp(found - found.max(1, keepdims=True))
        moves = np.nan_to_num((weights * (clock.offset + places * clock.step)).sum(1) / weights.sum(1) - times)
        room = (0.4 * np.diff([0, *times, len(evidence.wave) / evidence.sample_rate])).clip(0, FURTHEST)
        return times + moves.clip(-room[:-1], room[1:])
