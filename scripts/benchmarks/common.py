"""Timing, peak memory and Markdown tables for the benchmarks. Memory is read from Linux's /proc."""

import ctypes
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    result: Any = None

    def __str__(self) -> str:
        taken = f"{1000 * self.seconds:.3g} ms" if self.seconds < 1 else f"{self.seconds:.3g} s"
        return f"{taken}, {self.megabytes:,.0f} MB"


def _status(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(function: Callable[[], Any], seconds: float = 1.0, warm: bool = True) -> Cost:
    """The median time of the calls that fit in `seconds`, and how far they raised the process's memory."""
    if warm:
        function()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, times = _status("VmRSS"), list[float]()
    while not times or sum(times) < seconds:
        result, start = None, time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return Cost(statistics.median(times), _status("VmHWM") - before, result)


def run(command: Sequence[Any], **options: Any) -> Cost:
    """A whole process: its wall time, the peak memory of it or its largest child, and its output."""
    start = time.perf_counter()
    timed = ["/usr/bin/time", "-f", "\n%M", "-o", "/dev/stdout", *map(str, command)]
    output = subprocess.run(timed, stdout=subprocess.PIPE, text=True, check=True, **options).stdout
    output, _, kilobytes = output.rstrip().rpartition("\n")
    return Cost(time.perf_counter() - start, int(kilobytes) / 1024, output)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratio(ours: Cost, theirs: Cost) -> str:
    return f"{theirs.seconds / ours.seconds:.1f}x"


def threads() -> int:
    return len(os.sched_getaffinity(0))
