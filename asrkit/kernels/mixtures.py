"""Sharing frames out among the Gaussians of their states. `heads.gaussians` describes the arrays."""

import math
from typing import Any

import numpy as np

from asrkit.kernels.jit import kernel, summing


@kernel
def sparse(posteriors: Any, lengths: Any, columns: Any, least: float) -> tuple[Any, Any, Any]:
    """The flat frame, the output and the value of each (B, T, C) posterior above `least`."""
    count = 0
    for b in range(len(posteriors)):
        for value in posteriors[b, : lengths[b]].ravel():
            count += value > least
    frames, outputs, values = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    count = 0
    for b in range(len(posteriors)):
        for t in range(lengths[b]):
            for c in range(posteriors.shape[2]):
                if posteriors[b, t, c] > least:
                    frames[count], outputs[count] = b * posteriors.shape[1] + t, columns[b, c]
                    values[count] = posteriors[b, t, c]
                    count += 1
    return frames, outputs, values


@summing
def share_out(
    table: Any, x: Any, frames: Any, outputs: Any, values: Any, seen: Any, totals: Any, by_frame: bool
) -> None:
    """Divide each value among its output's Gaussians by their posteriors for that frame of `x`, and add up.

    Each Gaussian's row of (V * M, F) `totals` gains its share of the frame of `seen`. With `by_frame` it is the other
    way round: each frame's row of (N, F) `totals` gains the shares of the Gaussians' rows of `seen`.
    """
    mixtures, width = table.shape[1:]
    shares = np.empty(mixtures)
    for pair in range(len(frames)):
        frame, output, best, total = frames[pair], outputs[pair], -np.inf, 0.0
        for m in range(mixtures):
            score = x.dtype.type(0)
            for f in range(width):
                score += table[output, m, f] * x[frame, f]
            shares[m], best = score, max(best, score)
        for m in range(mixtures):
            shares[m] = math.exp(shares[m] - best) if shares[m] > best - 20 else 0.0
            total += shares[m]
        for m in range(mixtures):
            if shares[m]:
                into, source = (frame, output * mixtures + m) if by_frame else (output * mixtures + m, frame)
                share = values[pair] * shares[m] / total
                for f in range(width):
                    totals[into, f] += share * seen[source, f]
