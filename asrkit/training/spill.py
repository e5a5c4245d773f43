"""Results that are computed once and kept on disk, so that memory does not grow with the corpus."""

import pickle
import tempfile
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class Spill:
    """Its file has no name, so nobody else can write to it and a killed run leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[Hashable, int] = {}

    def put(self, key: Hashable, value: Any) -> None:
        self._places[key] = self._file.seek(0, 2)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def get(self, key: Hashable) -> Any:
        self._file.seek(self._places[key])
        return pickle.load(self._file)

    def __call__(self, key: Hashable, make: Callable[[], T]) -> T:
        if key in self._places:
            return self.get(key)
        self.put(key, value := make())
        return value

    def __del__(self) -> None:
        self._file.close()
