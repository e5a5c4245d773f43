"""Spreading work over threads."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _run_on_threads(work: Callable[[], None], threads: int) -> None:
    """Run `work` on each thread at once.

    After each torch operation its OpenMP threads spin for milliseconds and would starve threads of our own, which
    halves a short kernel's speed. So where torch has loaded GNU OpenMP, the work goes to those same threads.
    """
    if sys.platform == "linux" and (start := getattr(ctypes.CDLL(None), "GOMP_parallel", None)):
        start(_Task(lambda _: work()), None, threads, 0)
        return
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads):
            pool.submit(work)


def map_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`map` over a few threads, for functions that spend their time in a kernel."""
    if min(threads, len(items)) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    queue = iter(range(len(items)))

    def work() -> None:
        try:
            for index in queue:
                if not errors:
                    results[index] = function(items[index])
        except BaseException as error:  # Nothing may cross the C frames of OpenMP, Ctrl-C included.
            errors.append(error)

    _run_on_threads(work, threads)
    if errors:
        raise errors[0]
    return results
