"""Triton kernels for CUDA devices, and the guard that keeps a faulty one from spoiling a result."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

import torch
from torch import Tensor

log = logging.getLogger(__name__)

R = TypeVar("R")

DEVICES = {"cuda"}
CHECKED_CALLS = 3  # For each compiled form of a kernel.
CHECKED_ROWS = 2

passed: Counter[tuple[str, Hashable]] = Counter()
rejected: set[str] = set()


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def takes(scores: Tensor) -> bool:
    """Whether these scores are for Triton. All others, such as float64 or those on Apple's GPUs, go to the CPU."""
    return scores.device.type in DEVICES and scores.dtype == torch.float32 and scores.numel() > 0 and _has_triton()


def guarded(name: str, form: Hashable, run: Callable[[], R], agrees: Callable[[R], bool]) -> R | None:
    """The result of `run`, or None, from now on, if it fails or if in its first calls it differs from the CPU's."""
    if name in rejected:
        return None
    try:
        result = run()
        if passed[name, form] >= CHECKED_CALLS or agrees(result):
            passed[name, form] += 1
            return result
        cause = "disagrees with the CPU's"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's compiler, its assembler and the driver each raise their own kinds.
        cause = f"failed ({type(error).__name__}: {' '.join(str(error).split())[-200:]})"
    rejected.add(name)
    log.warning(f"The GPU kernel for {name} {cause}, so the CPU's takes over. Results stay right, but come slower.")
    return None
