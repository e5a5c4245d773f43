"""`asrkit train` and `python train.py`."""

import os
import sys
from pathlib import Path
from typing import Any

from asrkit.console import command, lasting


def _job(config: dict[str, Any]) -> None:
    with command():
        with lasting():
            from asrkit.training.stages import train

        train(config)


def main(arguments: list[str] | None = None) -> None:
    sys.path.insert(0, os.getcwd())  # The user's own components lie beside their configs.
    with command():
        from asrkit.settings import read_config
        from asrkit.training import configs, processes

        if home := os.environ.get(processes.RUN_VARIABLE):
            return _job(read_config(Path(home)) | {"run_dir": home})
        configs.launch(_job, sys.argv[1:] if arguments is None else arguments)
