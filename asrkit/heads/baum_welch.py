"""The E step of Baum-Welch and Viterbi training, and its accumulators."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asrkit.graphs import sweeps
from asrkit.graphs.graph import Graph
from asrkit.heads.gaussians import Gaussians, expanded
from asrkit.kernels.mixtures import share_out, sparse
from asrkit.kernels.threads import map_threads

WEIGHTINGS = ("pooled", "mean", "inverse_likelihood")


@dataclass
class Expectation:
    """How a batch's frames are shared among states, on the host.

    Attributes:
        table, x: the Gaussians and the (B * T, F) expanded frames that gave it.
        totals: (B,) log likelihoods; minus infinity where the graph does not fit, and then nothing else counts.
        frames, outputs, values: the posteriors that are not negligible, by flat frame and state.
        stays: (B, V) how often each state followed itself.
    """

    table: np.ndarray
    x: np.ndarray
    totals: np.ndarray
    frames: np.ndarray
    outputs: np.ndarray
    values: np.ndarray
    stays: np.ndarray

    def mean_rows(self, gaussians: Gaussians, weights: np.ndarray) -> Tensor:
        """(B, T, F) each frame's mean row of these Gaussians' table, with the states' shares times (V,) `weights`."""
        rows, totals = gaussians.table().flatten(0, 1).cpu().numpy(), np.zeros(self.x.shape)
        values = self.values * weights[self.outputs]
        share_out(self.table, self.x, self.frames, self.outputs, values, rows, totals, True)
        totals[:, -1] = np.bincount(self.frames, values, len(totals))  # In place of the constant, the frame's weight.
        return torch.from_numpy(totals).unflatten(0, (len(self.totals), -1))


def _flat(x: Tensor, like: np.ndarray) -> np.ndarray:
    return expanded(x).flatten(0, 1).cpu().numpy().astype(like.dtype, copy=False)


@torch.no_grad()
def expect(
    gaussians: Gaussians, x: Tensor, lengths: Tensor, graph: Graph, viterbi: bool = False, least: float = 1e-7
) -> Expectation:
    """Sweep (B, T, D) features, scoring only the states that each graph has, and keep posteriors above `least`."""
    outputs, (graph, columns) = graph.outputs, graph.compact()
    scores = gaussians(x, lengths, columns)
    if viterbi:
        totals, path = sweeps.best_path(graph, scores, lengths)
        states, alive = path.clamp(min=0), (path >= 0).to(scores.dtype)
        posteriors = torch.zeros_like(scores).scatter_(2, graph.outputs.gather(1, states)[..., None], alive[..., None])
        loops = scores.new_zeros(outputs.shape).scatter_add_(1, states[:, 1:], alive[:, 1:] * (path.diff() == 0))
    else:
        totals, posteriors, loops = sweeps.posteriors(graph, scores, lengths)
    stays = loops.new_zeros(len(x), len(gaussians.means)).scatter_add_(1, outputs, loops)
    table = gaussians.table().cpu().numpy()
    frames, owners, values = sparse(posteriors.cpu().numpy(), lengths.cpu().numpy(), columns.cpu().numpy(), least)
    return Expectation(
        table, _flat(x, table), totals.double().cpu().numpy(), frames, owners, values, stays.double().cpu().numpy()
    )


class Accumulators:
    """Sums over any number of utterances, from which the M step follows.

    Args:
        weighting: how much a sequence counts in a state. `pooled` adds up the counts. `mean` gives each sequence the
            same weight, which averages their own estimates. `inverse_likelihood` is Rabiner's 1 / P(sequence).

    Attributes:
        moments, stays: weighted sums, to be multiplied by `exp(log_scale)`: inverse likelihoods fit no float.
        frames: (V,) each state's frames without weights.
        log_likelihood: of all the sequences that fit their graphs.
    """

    def __init__(self, gaussians: Gaussians, weighting: str = "pooled") -> None:
        if weighting not in WEIGHTINGS:
            raise ValueError(f"weighting must be one of {', '.join(WEIGHTINGS)}, not {weighting!r}.")
        self.weighting, self.moments = weighting, np.zeros(gaussians.table().shape)
        self.stays, self.frames = np.zeros((2, len(self.moments)))
        self.log_scale, self.log_likelihood = np.full(len(self.moments), -1e300), 0.0

    def add(self, found: Expectation, x: Tensor | None = None) -> None:
        """Add a batch. With `x`, those features are summed in place of the ones that gave the posteriors."""
        rows = found.frames // (len(found.x) // len(found.totals))
        frames = np.bincount(rows * len(self.frames) + found.outputs, found.values, found.stays.size).reshape(
            found.stays.shape
        )
        log_weights = np.zeros(frames.shape)
        if self.weighting != "pooled":  # A state that a sequence hardly touches has no estimate from it.
            own = -found.totals[:, None] if self.weighting == "inverse_likelihood" else -np.log(frames.clip(0.01))
            log_weights = np.where(frames > 0.01, own, -np.inf)
        self._rescale(log_weights.max(0))
        weights = np.exp(log_weights - self.log_scale)
        values, seen = found.values * weights[rows, found.outputs], found.x if x is None else _flat(x, found.table)
        totals, threads = self.moments.reshape(-1, seen.shape[1]), torch.get_num_threads()

        def add_share(thread: int) -> None:  # Each state has one thread, so sums do not depend on their number.
            mine = np.flatnonzero(found.outputs % threads == thread)
            share_out(found.table, found.x, found.frames[mine], found.outputs[mine], values[mine], seen, totals, False)

        map_threads(add_share, range(threads), threads)
        self.stays += (weights * found.stays).sum(0)
        self.frames += frames.sum(0)
        self.log_likelihood += found.totals[np.isfinite(found.totals)].sum()

    def merge(self, other: "Accumulators") -> "Accumulators":
        """Add the sums of another process."""
        self._rescale(other.log_scale)
        other._rescale(self.log_scale)
        for name in ("moments", "stays", "frames", "log_likelihood"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def _rescale(self, log_scale: np.ndarray) -> None:
        if (log_scale > self.log_scale).any():
            factors = np.exp(np.minimum(self.log_scale - log_scale, 0))
            self.moments *= factors[:, None, None]
            self.stays *= factors
            self.log_scale = np.maximum(self.log_scale, log_scale)
