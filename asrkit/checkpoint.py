"""The checkpoint file: tensors and plain containers under a format version."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.files import StrPath, replacing

FORMAT = 1


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    return {key: _mapped(item, convert) for key, item in value.items()} if isinstance(value, dict) else convert(value)


def packed(recognizer: dict[str, Any], weights: dict[str, torch.Tensor]) -> dict[str, Any]:
    """What a checkpoint holds. The NumPy arrays in `recognizer` are stored as tensors, and come back as arrays."""
    recognizer = _mapped(recognizer, lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x)
    return {"asrkit_format": FORMAT, "recognizer": recognizer, "weights": weights}


def write(contents: dict[str, Any], path: StrPath) -> None:
    """A failure, such as a full disk, leaves the file that was there."""
    with replacing(path) as temporary:
        try:
            with temporary.open("wb") as stream:
                torch.save(contents, stream)
        except (OSError, RuntimeError) as error:
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise OSError(f"{path}: could not save the checkpoint ({cause}).") from None


def locate(source: StrPath) -> Path:
    """The checkpoint that a path means: itself, or the best model of a run directory."""
    path = Path(source).expanduser()
    path = path / "model.ckpt" if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such checkpoint.")
    return path


def read(path: Path) -> dict[str, Any]:
    """Load and check a file. Only tensors and plain containers are unpickled, so it cannot run code."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as stream:
            raise ValueError(
                f"{path}: {'the checkpoint is cut short' if stream.read(2) == b'PK' else 'not a checkpoint'}."
            )
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path}: not an asrkit checkpoint; it holds objects other than tensors and plain data."
        ) from None
    except (RuntimeError, EOFError, KeyError, IndexError, ValueError):
        raise ValueError(f"{path}: a damaged file, or not a checkpoint.") from None
    if not isinstance(contents, dict) or not isinstance(version := contents.get("asrkit_format"), int):
        raise ValueError(f"{path}: not an asrkit checkpoint.")
    if version > FORMAT:
        raise ValueError(f"{path}: its format, {version}, is newer than this asrkit's, {FORMAT}. Upgrade asrkit.")
    recognizer = _mapped(contents.get("recognizer"), lambda x: x.numpy() if isinstance(x, torch.Tensor) else x)
    return {**contents, "recognizer": recognizer}
