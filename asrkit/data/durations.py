"""The length of every utterance of a corpus, or what is wrong with its audio."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from asrkit.console import track
from asrkit.data.audio import seconds_of
from asrkit.files import cache_dir, replacing
from asrkit.records import Utterance

CACHED_FROM = 2000  # Utterances.
TRUSTED_FROM = 50_000  # In a larger split, the durations that a manifest gives are not checked.


def _stamp(path: str) -> tuple[float, float]:
    with suppress(OSError, ValueError):
        return (status := os.stat(path)).st_size, status.st_mtime
    return np.nan, np.nan


def scan(utterances: Sequence[Utterance], description: str, trusting: bool = True) -> list[float | str]:
    """A large scan is cached. A file is opened again if its size or time has changed, or if it had a fault."""
    found: list[float | str] = [u.seconds if trusting and len(utterances) > TRUSTED_FROM else 0.0 for u in utterances]
    places = [index for index, seconds in enumerate(found) if not seconds]
    table, cache = np.array([(*_stamp(utterances[index].audio), 0) for index in places]).reshape(-1, 3), None
    if len(places) >= CACHED_FROM:
        names = "".join(f"{(u := utterances[index]).audio}\0{u.start}\0{u.end}\0{u.channel}\0" for index in places)
        cache = cache_dir() / "durations" / f"{hashlib.sha256(names.encode(errors='replace')).hexdigest()[:24]}.npy"
        with suppress(OSError, ValueError, EOFError):
            old = np.load(cache)
            table[:, 2] = old[:, 2] * (old[:, :2] == table[:, :2]).all(1)
    for index, row in zip(track(places, description), table):
        try:
            found[index] = row[2] = float(row[2]) or seconds_of(utterances[index])
        except (OSError, ValueError) as error:
            found[index] = str(error)
    if cache:
        with suppress(OSError), replacing(cache) as temporary:  # A read-only home costs only time.
            np.save(temporary, table)
    return found
