"""Sweeps over a word lattice, whose arcs are in an order that follows the paths."""

from typing import Any

import numpy as np

from asrkit.kernels.jit import kernel


@kernel
def sweep(sources: Any, targets: Any, scores: Any, totals: Any, summed: bool) -> None:
    """Carry the nodes' log `totals` along the arcs, by sum or max. Reversed arrays carry them back."""
    for arc in range(len(scores)):
        arriving, target = totals[sources[arc]] + scores[arc], targets[arc]
        totals[target] = np.logaddexp(totals[target], arriving) if summed else max(totals[target], arriving)
