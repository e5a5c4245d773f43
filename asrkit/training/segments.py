"""A monophone GMM from a corpus's phone times: each labelled phone is a sequence of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from asrkit.data.batching import by_length, pad
from asrkit.graphs import hmm
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.tiers import filled
from asrkit.training.chunks import Chunks, Features

BATCH_FRAMES = 20_000


class Segments(Chunks):
    def __init__(self, utterances: Sequence[Utterance], recognizer: Recognizer, folder: Path) -> None:
        super().__init__(utterances, recognizer, folder)
        self.token = recognizer.aligner.script.token

    def networks(self, batch: Features) -> list[hmm.Network]:
        networks = [hmm.Network() for _ in batch.indices]
        for network, phone in zip(networks, batch.phones):
            network.choose([([phone], 1.0)])
        return networks

    def _cuts(self, u: Utterance, frames: int) -> list[tuple[int, np.ndarray]]:
        """Each phone's frames. A phone with fewer than its states has some of them twice."""
        clock, states, cuts = self.model.clock, self.model.head.tying.shape[3], []
        for span in filled(u.phone_spans, u.seconds):
            start, end = (
                min(frames, max(0, round((time - clock.offset) / clock.step))) for time in (span.start, span.end)
            )
            if end > start and (token := self.token(span.label)) is not None:
                count = max(end - start, states)
                cuts.append((token, start + np.arange(count) * (end - start) // count))
        return cuts

    def _compute(self, chunk: int) -> list[Features]:
        rows = [
            (x[torch.from_numpy(frames)], index, speaker, token)
            for batch in super()._compute(chunk)
            for x, length, index, speaker in zip(batch.x, batch.lengths.tolist(), batch.indices, batch.speakers)
            for token, frames in self._cuts(self.utterances[index], length)
        ]
        batches = (zip(*(rows[i] for i in batch)) for batch in by_length([len(row[0]) for row in rows], BATCH_FRAMES))
        return [
            Features(pad(xs)[0], torch.tensor(list(map(len, xs))), list(indices), list(speakers), list(tokens))
            for xs, indices, speakers, tokens in batches
        ]
