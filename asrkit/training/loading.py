"""Batches of audio from disk. Each is a pure function of the seed, the epoch and its utterances."""

import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from asrkit.adaptation.speakers import warps_of
from asrkit.data.audio import read_part
from asrkit.data.augment import DRAWS, Augmentation, change_speed, non_speech
from asrkit.data.batching import Buckets, by_length, pad
from asrkit.records import Utterance

log = logging.getLogger(__name__)

PAD_SECONDS = 0.12  # Fewer distinct shapes let oneDNN and cuDNN reuse what they compiled.
Key = tuple[int, list[int]]


class Batch(NamedTuple):
    """`draws` are the uniform numbers for `Augmentation.apply`, and `targets` are the objective's own."""

    waves: Tensor
    lengths: Tensor
    draws: Tensor
    targets: Any
    indices: Tensor
    warps: Tensor | None


def _outlast_signals(worker: int) -> None:
    """A scheduler signals every process of a job. The workers stay until the main one has had time to save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(20))


class Examples(Dataset):
    """Maps `(epoch, indices)` to a batch. Indices past the utterances are clips without speech.

    Args:
        targets: makes a batch's targets from its utterances' indices (None where there is no speech), their speeds
            and their lengths in samples.
        allows: whether an utterance's transcript still fits at a length in samples.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        sample_rate: int,
        targets: Callable[[list[int | None], list[float], Tensor], Any] = lambda *_: None,
        allows: Callable[[int, int], bool] = lambda *_: True,
        augmentation: Augmentation | None = None,
        seed: int = 0,
    ) -> None:
        self.utterances, self.sample_rate, self.targets, self.allows = utterances, sample_rate, targets, allows
        self.augmentation, self.seed = augmentation or Augmentation(), seed
        self.seconds = [u.seconds for u in utterances]
        extra = int(self.augmentation.non_speech * len(utterances))
        self.seconds += np.random.default_rng(seed).choice(self.seconds, extra).tolist()
        self.varies = True  # From one epoch to the next.
        self._unreadable: set[int] = set()

    def __getitem__(self, key: Key) -> Batch:
        epoch, indices = key
        generators = [np.random.default_rng([self.seed, epoch * self.varies, index]) for index in indices]
        waves, sources, speeds = zip(*map(self._example, indices, generators))
        draws = np.stack([rng.random(DRAWS, np.float32) for rng in generators])
        batch, lengths = pad(waves, round(PAD_SECONDS * self.sample_rate))
        targets = self.targets(list(sources), list(speeds), lengths)
        warps = [None if index is None else self.utterances[index].warp for index in sources]
        if spread := self.augmentation.tract_warp:
            warps = [(warp or 1) * (1 + spread) ** rng.uniform(-1, 1) for warp, rng in zip(warps, generators)]
        return Batch(batch, lengths, torch.from_numpy(draws), targets, torch.tensor(indices), warps_of(warps))

    def _example(self, index: int, rng: np.random.Generator) -> tuple[Tensor, int | None, float]:
        size = max(2, round(self.seconds[index] * self.sample_rate))
        if index >= len(self.utterances):
            return non_speech(size, rng), None, 1.0
        u = self.utterances[index]
        try:
            wave = read_part(u, self.sample_rate)
        except (OSError, ValueError) as error:
            if u.duration and index not in self._unreadable:  # Without a duration it was reported before training.
                self._unreadable.add(index)
                log.warning(f"{u.name} cannot be read after all, and is left out: {error}")
            return torch.zeros(size), None, 1.0
        speed = round(float(rng.choice(self.augmentation.speeds)), 2)
        speed = speed if speed <= 1 or self.allows(index, int(len(wave) / speed)) else 1.0
        return change_speed(wave, speed), index, speed

    def load(self, keys: Sequence[Key], workers: int = 0, pinned: bool = False) -> Iterator[Batch]:
        # With its own generator, a loader leaves the global one, and so the dropout, alone.
        yield from DataLoader(
            self,
            None,
            sampler=keys,
            num_workers=workers,
            pin_memory=pinned,
            generator=torch.Generator(),
            worker_init_fn=_outlast_signals,
        )

    def in_order(self, budget: float) -> list[Key]:
        return [(0, batch) for batch in by_length(self.seconds, budget)]


class _Feed:
    """What Lightning iterates over. `__iter__` is lazy, because Lightning calls it before it restores its counters."""

    def __init__(self, examples: Examples, trainer: Trainer, workers: int) -> None:
        self.examples, self.trainer, self.workers = examples, trainer, workers

    def _load(self, keys: Sequence[Key]) -> Iterator[Batch]:
        return self.examples.load(keys, self.workers, self.trainer.strategy.root_device.type == "cuda")


class Shuffled(_Feed):
    """Training batches. Every process takes the same number, and a resumed epoch starts where it stopped."""

    def __init__(self, examples: Examples, trainer: Trainer, workers: int, budget: float) -> None:
        super().__init__(examples, trainer, workers)
        slowest = min(1.0, *examples.augmentation.speeds)
        self.buckets = Buckets([max(seconds / slowest, 1e-3) for seconds in examples.seconds], budget)

    def __len__(self) -> int:
        return -(-len(self.buckets) // self.trainer.world_size)

    def __iter__(self) -> Iterator[Batch]:
        epoch, done = self.trainer.current_epoch, self.trainer.fit_loop.epoch_loop.batch_progress.current.completed
        batches = self.buckets.epoch(self.examples.seed, epoch)
        places = range(self.trainer.global_rank, len(self) * self.trainer.world_size, self.trainer.world_size)
        yield from self._load([(epoch, batches[place % len(batches)]) for place in places[done:]])


class Once(_Feed):
    """Every utterance exactly once, shared out among the processes. One with nothing to do gets no batch."""

    def __init__(self, examples: Examples, trainer: Trainer, workers: int, budget: float) -> None:
        super().__init__(examples, trainer, workers)
        self.keys = examples.in_order(budget)

    def __len__(self) -> int:
        return -(-len(self.keys) // self.trainer.world_size)

    def __iter__(self) -> Iterator[Batch | tuple[()]]:
        mine = self.keys[self.trainer.global_rank :: self.trainer.world_size]
        yield from self._load(mine)
        yield from [()] * (len(self) - len(mine))
