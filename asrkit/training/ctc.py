"""The CTC training stage."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from asrkit.data.batching import pad
from asrkit.graphs.ctc import ctc_chain, frames_needed
from asrkit.graphs.sweeps import total_score
from asrkit.model import Model
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.training import transfer
from asrkit.training.gradient import GradientTraining
from asrkit.training.language import ctc_language
from asrkit.training.loading import Batch
from asrkit.training.network import initialise, train_network
from asrkit.training.run import Run
from asrkit.training.tuning import check_search


class CTCObjective:
    def __init__(self, recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
        self.model, self.language, self.utterances = recognizer.model, recognizer.language, utterances
        self.recognizer, self.metric = recognizer, recognizer.scorer.metric

    def labels(self, index: int) -> list[int]:
        return self.language.tokenizer.encode(self.language.target(self.utterances[index]))

    def allows(self, index: int, samples: int) -> bool:
        return frames_needed(self.labels(index)) <= int(self.model.output_lengths(torch.tensor(samples)))

    def targets(self, indices: list[int | None], speeds: list[float], samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Labels, their counts, and which rows count: a dev transcript may hold a token that the model lacks."""
        rows, known = [], []
        for index in indices:
            try:
                labels, spelled = [] if index is None else self.labels(index), True
            except ValueError:
                labels, spelled = [], False
            rows.append(torch.tensor(labels, dtype=torch.long))
            known.append(spelled)
        return *pad(rows), torch.tensor(known)

    def loss(self, encoded: Tensor, lengths: Tensor, targets: Any) -> dict[str, Tensor]:
        """Nats for each token of the batch."""
        labels, counts, known = targets
        totals = total_score(ctc_chain(labels, counts), self.model.head(encoded), lengths)
        counted = known & (totals != -torch.inf)
        return {"loss": -torch.where(counted, totals, 0).sum() / ((counts + 1) * counted).sum().clamp(min=1)}

    def errors(self, encoded: Tensor, lengths: Tensor, batch: Batch) -> tuple[int, int]:
        utterances = [self.utterances[index] for index in batch.indices.tolist()]
        found = zip(utterances, self.recognizer.search()(self.model.head(encoded), lengths))
        counts = self.recognizer.scorer.counts(
            (self.recognizer.reference(u), best.text if u.duration else "") for u, (best,) in found
        )
        return counts[:, :3].sum(), counts[:, 3].sum()


def train_ctc(run: Run, previous: Recognizer | None) -> Recognizer:
    language, train, texts = ctc_language(run)
    parts = transfer.parts(run)
    parts["head"] = parts["head"] | {"output_dim": len(language.tokenizer.tokens)}
    recognizer = Recognizer(Model(parts), language)
    train = run.fitting(train, recognizer.model, map(frames_needed, map(language.tokenizer.split, texts)))
    check_search(run, recognizer)
    initialise(run, recognizer, train)
    objectives = (CTCObjective(recognizer, utterances) for utterances in (train, run.short_dev))
    return train_network(run, GradientTraining(run, "ctc", recognizer, *objectives))
