"""Time-varying resonators for the synthesiser."""

import math
from typing import Any

from asrkit.kernels.jit import kernel


@kernel
def resonate(wave: Any, hertz: Any, bandwidths: Any, hop: int, sample_rate: int) -> None:
    """Filter in place through a cascade of two-pole resonators with unit gain at 0 Hz (Klatt, 1980).

    `hertz` and `bandwidths` are (resonators, steps), and each step lasts `hop` samples.
    """
    for r in range(len(hertz)):
        last = before = 0.0
        for step in range(hertz.shape[1]):
            radius = math.exp(-math.pi * bandwidths[r, step] / sample_rate)
            b, c = 2 * radius * math.cos(2 * math.pi * hertz[r, step] / sample_rate), -radius * radius
            for n in range(step * hop, (step + 1) * hop):
                last, before = (1 - b - c) * wave[n] + c * before + b * last, last
                wave[n] = last
