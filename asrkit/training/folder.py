"""The run directory: claiming one without harming an earlier run, and the config that it keeps."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from asrkit.files import some, write_text
from asrkit.settings import flattened, read_config, steers_results


def new_folder(label: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    for attempt in itertools.count():
        try:
            (folder := Path("runs", f"{stem}-{attempt}" if attempt else stem)).mkdir(parents=True)
            return folder
        except FileExistsError:
            continue
    raise AssertionError


def claim(config: dict[str, Any]) -> Path:
    """The run's folder: a new one under `runs/`, an empty `run_dir`, or with `resume` the same run's."""
    if config["run_dir"] is None:
        if config["resume"]:
            raise ValueError("resume=true needs run_dir=DIR, the run to continue.")
        return new_folder(f"{config['name']}-{config['data']['name']}")
    folder = Path(str(config["run_dir"])).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    is_run = (folder / "config.yaml").is_file()
    if config["resume"] and is_run:
        _check_same(read_config(folder), config, folder)
    elif any(path for path in folder.iterdir() if path.name != "problems.txt" and not path.name.startswith(".")):
        hint = "Add resume=true to continue that run, or choose" if is_run else "Choose"
        raise FileExistsError(f"{folder} is not empty. {hint} another run_dir.")
    return folder


def earlier_seconds(folder: Path) -> float:
    """How long the attempts before this one took, but for any that were killed outright."""
    return float(path.read_text()) if (path := folder / "seconds.txt").exists() else 0.0


def release(folder: Path, seconds: float) -> None:
    """After a stop or a failure. If it left nothing worth keeping, let the corrected command use the folder."""
    if not any(folder.rglob("*.ckpt")) and not any(path.is_dir() for path in folder.iterdir()):
        for name in ("config.yaml", "corpus.json", "warps.json"):
            (folder / name).unlink(missing_ok=True)
    else:
        with suppress(OSError):  # The failure may be a full disk.
            write_text(folder / "seconds.txt", f"{seconds:.1f}\n")


def _check_same(stored: Mapping[str, Any], config: Mapping[str, Any], folder: Path) -> None:
    old, new = dict(flattened(stored)), dict(flattened(config))
    changes = [
        f"{key} ({old.get(key)} then, {new.get(key)} now)"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key) and steers_results(key)
    ]
    if changes:
        raise ValueError(
            f"{folder} cannot be resumed with another {some(changes, 8)}. "
            f"Repeat its command, or train on from its model with init_from={folder} and a new run_dir."
        )
