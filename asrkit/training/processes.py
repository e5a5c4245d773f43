"""Several processes in one run. The main one prepares and writes; the others only take part in the training steps."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RUN_VARIABLE = "ASRKIT_RUN"  # Tells the processes that Lightning starts which run they belong to.
_RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")


def is_main(trainer: Mapping[str, Any]) -> bool:
    alone = trainer.get("devices") == 1 and trainer.get("num_nodes", 1) == 1
    return alone or all(os.environ.get(name, "0") == "0" for name in _RANKS)


def started_together() -> bool:
    """Whether a launcher such as srun or torchrun started this process beside others."""
    return any(int(os.environ.get(name, 1)) > 1 for name in ("WORLD_SIZE", "SLURM_NTASKS"))


def wait_for(path: Path) -> None:
    parent = os.getppid()
    while not path.exists():
        if os.getppid() != parent:
            sys.exit(1)
        time.sleep(0.2)


def once(path: Path, make: Callable[[Path], Any], main: bool) -> Path:
    """Have the main process write a file, unless an earlier attempt did, while any others wait for it."""
    if main and not path.exists():
        make(path)
    wait_for(path)
    return path


@contextmanager
def taking_part(folder: Path, main: bool) -> Iterator[None]:
    """Afterwards all is as before, so that the next job of a sweep starts its own processes."""
    import torch.distributed

    before = dict(os.environ)
    os.environ[RUN_VARIABLE] = str(folder.absolute())
    if not main:
        logging.getLogger("asrkit").setLevel(logging.ERROR)
    try:
        yield
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
    finally:
        os.environ.clear()
        os.environ.update(before)
