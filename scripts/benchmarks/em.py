"""One Baum-Welch iteration against hmmlearn's GMMHMM, from the same start on the same random features."""

import logging
from functools import partial

import numpy as np
import torch
from common import header, measure, ratio, row
from hmmlearn.hmm import GMMHMM

from asrkit.data.batching import pad
from asrkit.graphs.graph import Graph
from asrkit.heads.baum_welch import Accumulators, expect
from asrkit.heads.gaussians import Gaussians

DIM = 39


def ours(means: np.ndarray, moves: np.ndarray, sequences: list[np.ndarray]) -> tuple[float, np.ndarray]:
    states, mixtures, _ = means.shape
    gaussians = Gaussians(DIM, states, mixtures).double()
    gaussians.means[:], gaussians.weights[:] = torch.from_numpy(means), 1 / mixtures
    arcs = [(a, b, np.log(moves[a, b])) for a, b in zip(*moves.nonzero())]
    graph, sums = Graph.of(range(states), arcs, {0: 0.0}, dict.fromkeys(range(states), 0.0)), Accumulators(gaussians)
    for first in range(0, len(sequences), 32):
        x, lengths = pad([torch.from_numpy(sequence) for sequence in sequences[first : first + 32]])
        sums.add(expect(gaussians, x, lengths, Graph.stack([graph] * len(x))))
    gaussians.update(torch.from_numpy(sums.moments), torch.from_numpy(sums.frames), torch.tensor(1e-3), 1e-3)
    return sums.log_likelihood, gaussians.means.numpy()


class Started(GMMHMM):
    def _init(self, *_: object) -> None:
        """Leave out the k-means that it runs even when its start is given."""
        self.n_features = DIM
        self._init_covar_priors()
        self._fix_priors_shape()


def theirs(means: np.ndarray, moves: np.ndarray, sequences: list[np.ndarray], kind: str) -> tuple[float, np.ndarray]:
    states, mixtures, _ = means.shape
    peer = Started(states, mixtures, n_iter=1, params="tmcw", implementation=kind)
    peer.startprob_, peer.transmat_, peer.weights_ = np.eye(states)[0], moves, np.full((states, mixtures), 1 / mixtures)
    peer.means_, peer.covars_ = means.copy(), np.ones_like(means)
    peer.fit(np.concatenate(sequences), list(map(len, sequences)))
    return peer.monitor_.history[0], peer.means_


logging.getLogger("hmmlearn").setLevel(logging.ERROR)
rng = np.random.default_rng(0)
header("States, Gaussians, frames", "asrkit", "hmmlearn", "Ratio", "Difference: likelihood, means")
for states, mixtures, count in ((5, 4, 200), (30, 8, 100)):
    means, moves = rng.normal(0, 0.5, (states, mixtures, DIM)), 0.8 * np.eye(states) + 0.2 * np.eye(states, k=1)
    moves[-1, -1] = 1
    paths = [np.sort(rng.integers(states, size=rng.integers(7 * states, 13 * states))) for _ in range(count)]
    sequences = [rng.normal(means[path, rng.integers(mixtures, size=len(path))]) for path in paths]
    a = measure(partial(ours, means, moves, sequences))
    b = min(measure(partial(theirs, means, moves, sequences, kind), warm=False) for kind in ("log", "scaling"))
    gaps = f"{abs(a.result[0] / b.result[0] - 1):.0e}, {np.abs(a.result[1] - b.result[1]).max():.0e}"
    row(f"{states}, {mixtures}, {sum(map(len, paths)):,}", a, b, ratio(a, b), gaps)
