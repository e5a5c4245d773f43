"""Batches of similar length within a budget of seconds."""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.data.audio import read_part, seconds_of
from asrkit.records import Utterance

SORTED_AT_ONCE = 512  # Utterances. More would pad a little less, and hold back the first result for longer.
SPREAD = 1.15  # The longest utterance of a bucket over the shortest, where there are enough of them.
BATCHES_A_BUCKET = 3  # A bucket with fewer would give nearly the same batches in each epoch.


def by_length(seconds: Sequence[float], budget: float) -> list[list[int]]:
    """Indices in batches, shortest first, whose padded length is within the budget unless one alone passes it."""
    batches: list[list[int]] = []
    for index in np.argsort(seconds, kind="stable").tolist():
        if not batches or (len(batches[-1]) + 1) * seconds[index] > budget:
            batches.append([])
        batches[-1].append(index)
    return batches


class Buckets:
    """Shuffled batches within the same budget. Their number never changes, so a schedule can count steps."""

    def __init__(self, seconds: Sequence[float], budget: float) -> None:
        groups: list[list[int]] = []
        for batch in by_length(seconds, budget):
            if groups and (
                len(groups[-1]) < BATCHES_A_BUCKET * len(batch) or seconds[batch[-1]] <= SPREAD * seconds[groups[-1][0]]
            ):
                groups[-1] += batch
            else:
                groups.append(batch)
        self._buckets = [(group, math.ceil(len(group) / max(1, budget // seconds[group[-1]]))) for group in groups]

    def __len__(self) -> int:
        return sum(count for _, count in self._buckets)

    def epoch(self, seed: int, epoch: int) -> list[list[int]]:
        rng = np.random.default_rng([seed, epoch])
        batches = [part for group, count in self._buckets for part in np.array_split(rng.permutation(group), count)]
        return [batches[index].tolist() for index in rng.permutation(len(batches))]


def read_batches(
    utterances: Sequence[Utterance], sample_rate: int, budget: float, errors: dict[int, Any]
) -> Iterator[tuple[list[int], list[Tensor]]]:
    """Indices and waves in batches of similar length. Utterances that cannot be read go into `errors` by index."""
    for first in range(0, len(utterances), SORTED_AT_ONCE):
        seconds = {}
        for index, u in enumerate(utterances[first : first + SORTED_AT_ONCE], first):
            try:
                seconds[index] = u.duration or seconds_of(u)
            except (OSError, ValueError) as error:
                errors[index] = error
        readable = list(seconds)
        for batch in by_length(list(seconds.values()), budget):
            waves = {}
            for index in (readable[position] for position in batch):
                u = utterances[index]
                try:
                    waves[index] = read_part(u, sample_rate)
                except (OSError, ValueError) as error:
                    errors[index] = error
            if waves:
                yield list(waves), list(waves.values())


def read_some(utterances: Sequence[Utterance], sample_rate: int, seconds: float) -> list[Tensor]:
    """The waves of a fixed sample that lasts about this long. The first few of a sorted list might all say the same."""
    waves = []
    for utterance in sorted(utterances, key=lambda u: zlib.crc32(u.id.encode())):
        for _, (wave,) in read_batches([utterance], sample_rate, seconds, {}):
            waves.append(wave)
            seconds -= len(wave) / sample_rate
        if seconds <= 0:
            break
    return waves


def pad(rows: Sequence[Tensor], multiple: int = 1) -> tuple[Tensor, Tensor]:
    """Stack rows along a new first dimension, padded with zeros to a multiple of `multiple`, with their lengths."""
    lengths = [len(row) for row in rows]
    batch = rows[0].new_zeros(len(rows), -(-max(lengths) // multiple) * multiple, *rows[0].shape[1:])
    for slot, row in zip(batch, rows):
        slot[: len(row)] = row
    return batch, torch.tensor(lengths)
