"""`asrkit train` and `python train.py`."""

import os
import sys
from typing import Any

from asrkit.console import command


def _job(config: dict[str, Any], number: int | None) -> None:
    with command():
        from asrkit.training.stages import train

        train(config, number)


def main(arguments: list[str] | None = None) -> None:
    sys.path.insert(0, os.getcwd())  # The user's own components lie beside their configs.
    with command():
        from asrkit.training.configs import launch

        launch(_job, sys.argv[1:] if arguments is None else arguments)
