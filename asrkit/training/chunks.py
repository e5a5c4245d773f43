"""Features and graphs for EM, a few speakers at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asrkit.adaptation.speakers import warps_of
from asrkit.data.batching import pad, read_batches
from asrkit.graphs import hmm
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.training.spill import Spill

CHUNK_SECONDS = 300
CHUNK_SPEAKERS = 64
SPEAKER_SECONDS = 900  # A speaker with more is treated as several.
BATCH_SECONDS = 100


@dataclass
class Features:
    """A batch of normalised features, with each row's index among the utterances and among its chunk's speakers."""

    x: Tensor
    lengths: Tensor
    indices: list[int]
    speakers: list[int]
    phones: Sequence[int] = ()  # Where each row is one labelled phone.


class Chunks:
    """A corpus in chunks of whole speakers. An utterance with no known speaker is its own speaker."""

    def __init__(self, utterances: Sequence[Utterance], recognizer: Recognizer, folder: Path) -> None:
        self.utterances, self.model, self.remembered = utterances, recognizer.model, Spill(folder)
        self.language = recognizer.language
        self.unreadable: dict[int, Exception] = {}
        by_speaker: defaultdict[Any, list[int]] = defaultdict(list)
        heard: defaultdict[str | None, float] = defaultdict(float)
        for index, u in enumerate(utterances):
            by_speaker[(u.speaker, heard[u.speaker] // SPEAKER_SECONDS) if u.speaker else index].append(index)
            heard[u.speaker] += u.seconds
        self.speakers: list[list[list[int]]] = []  # For each chunk and each of its speakers, their utterances.
        seconds = float(CHUNK_SECONDS)
        for indices in by_speaker.values():
            if seconds >= CHUNK_SECONDS or len(self.speakers[-1]) == CHUNK_SPEAKERS:
                self.speakers.append([])
                seconds = 0
            self.speakers[-1].append(indices)
            seconds += sum(utterances[index].seconds for index in indices)

    def __len__(self) -> int:
        return len(self.speakers)

    def __iter__(self) -> Iterator[Features]:
        return (batch for chunk in range(len(self)) for batch in self.features(chunk))

    def features(self, chunk: int) -> list[Features]:
        return self.remembered(chunk, lambda: self._compute(chunk))

    def networks(self, batch: Features) -> list[hmm.Network]:
        return [hmm.transcript_network(self.utterances[index], self.language) for index in batch.indices]

    @torch.no_grad()
    def _compute(self, chunk: int) -> list[Features]:
        frontend, errors = self.model.frontend, dict[int, Exception]()
        members = [(index, speaker) for speaker, indices in enumerate(self.speakers[chunk]) for index in indices]
        sums, batches = torch.zeros(len(self.speakers[chunk]), frontend.output_dim + 1), []
        for rows, waves in read_batches(
            [self.utterances[i] for i, _ in members], frontend.sample_rate, BATCH_SECONDS, errors
        ):
            (x, lengths), warps = pad(waves), warps_of([self.utterances[members[row][0]].warp for row in rows])
            x, lengths = (part.cpu() for part in frontend.unnormalized(x.to(self.model.device), lengths, warps))
            batches.append(Features(x, lengths, [members[row][0] for row in rows], [members[row][1] for row in rows]))
            sums.index_add_(0, torch.tensor(batches[-1].speakers), torch.cat([x.sum(1), lengths[:, None]], 1))
        for batch in batches:
            parts = batch.x, batch.lengths, (sums[:, :-1] / sums[:, -1:])[batch.speakers, None]
            batch.x = frontend.normalizer(*(part.to(self.model.device) for part in parts)).cpu()
        self.unreadable |= {members[row][0]: error for row, error in errors.items()}
        return batches
