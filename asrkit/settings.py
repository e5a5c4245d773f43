"""The config that a run directory keeps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from asrkit.files import write_text

RUN_FORMAT = 1
_FREE = (
    *("run_dir", "resume", "name", "logger", "report", "save_seconds", "data.root", "data.workers"),
    *(f"trainer.{key}" for key in ("accelerator", "enable_progress_bar", "log_every_n_steps", "max_time", "profiler")),
)


def steers_results(key: str) -> bool:
    """A resumed run, or another seed of the same system, may differ in the other keys."""
    return key not in _FREE and key.partition(".")[0] not in _FREE


def flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load((folder / "config.yaml").read_bytes())
    except yaml.YAMLError:
        config = None
    if not isinstance(config, dict) or "stages" not in config:
        raise ValueError(f"{folder / 'config.yaml'}: not the config of an asrkit run.")
    return config


def save_config(config: dict[str, Any], folder: Path) -> None:
    write_text(folder / "config.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
