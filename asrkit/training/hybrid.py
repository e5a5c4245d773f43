"""The hybrid stage: a network learns the states of an HMM system, from frame labels or by the sum over all paths."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.files import replacing
from asrkit.frames import Clock, valid_mask
from asrkit.graphs import hmm
from asrkit.graphs.graph import Graph
from asrkit.graphs.sweeps import best_path, total_score
from asrkit.heads import HMM
from asrkit.loader import load
from asrkit.model import Model
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.training import alignments, transfer
from asrkit.training.gradient import GradientTraining
from asrkit.training.language import hmm_language, hmm_recognizer
from asrkit.training.loading import Batch
from asrkit.training.network import initialise, train_network
from asrkit.training.run import Run

log = logging.getLogger(__name__)

STARTS = ("gmm", "labels", "flat")
PRIOR_MEMORY = 0.99  # The priors are a running mean of the posteriors, over about a hundred steps.
FULL_SUM_SCALE = 0.5  # On the frame scores. Flatter scores keep the first, random alignments from setting hard.
IGNORED = -100


class _HMMObjective:
    metric = "frame_error"

    def __init__(self, recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
        self.model, self.head, self.language = recognizer.model, recognizer.model.head, recognizer.language
        self.utterances, self.tying = utterances, self.head.table

    def log_posteriors(self, encoded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        log_posteriors, lengths = self.head.log_posteriors(encoded), lengths * self.model.upsampling
        if self.head.training:
            valid = valid_mask(lengths, log_posteriors.shape[1]).flatten().float()
            with torch.no_grad(), torch.autocast(encoded.device.type, enabled=False):
                self.head.priors.lerp_(valid @ log_posteriors.flatten(0, 1).exp() / valid.sum(), 1 - PRIOR_MEMORY)
        return log_posteriors, lengths


class FrameObjective(_HMMObjective):
    """Cross entropy against state labels, which are looked up by time, so any frame rate and speed will do."""

    labels: list[np.ndarray]
    clock: Clock
    smoothing = 0.0

    def allows(self, index: int, samples: int) -> bool:
        return True

    def targets(self, indices: list[int | None], speeds: list[float], samples: Tensor) -> Tensor:
        counts = self.model.output_lengths(samples).tolist()
        targets = np.full((len(indices), max(counts)), IGNORED)
        for row, index, speed, count in zip(targets, indices, speeds, counts):
            if index is None:
                row[:count] = self.tying[hmm.SILENCE, 0, 0, self.tying.shape[3] // 2]
            elif len(labels := self.labels[index]):
                times = speed * self.model.clock.middles(count)
                row[:count] = labels[
                    ((times - self.clock.offset) // self.clock.step).astype(int).clip(0, len(labels) - 1)
                ]
        return torch.from_numpy(targets)

    def loss(self, encoded: Tensor, lengths: Tensor, targets: Tensor) -> dict[str, Tensor]:
        scores = self.log_posteriors(encoded, lengths)[0]
        targets = F.pad(targets, (0, scores.shape[1] - targets.shape[1]), value=IGNORED).flatten()
        scores, counted = scores.flatten(0, 1), targets != IGNORED
        total = (1 - self.smoothing) * F.nll_loss(scores, targets, reduction="sum")
        return {"loss": (total - self.smoothing * (scores.mean(1) * counted).sum()) / counted.sum().clamp(min=1)}

    def errors(self, encoded: Tensor, lengths: Tensor, batch: Batch) -> tuple[int, int]:
        return _frame_errors(self.head.log_posteriors(encoded), batch.targets)


class FullSumObjective(_HMMObjective):
    """The likelihood of the transcript over all its paths. Dividing by the priors keeps silence from taking over."""

    def _network(self, index: int | None) -> hmm.Network:
        return hmm.transcript_network(Utterance("", "") if index is None else self.utterances[index], self.language)

    def allows(self, index: int, samples: int) -> bool:
        return self._network(index).shortest * self.tying.shape[3] <= int(
            self.model.output_lengths(torch.tensor(samples))
        )

    def targets(self, indices: list[int | None], speeds: list[float], samples: Tensor) -> Graph:
        return Graph.stack([hmm.expand(self._network(index), self.tying) for index in indices])

    def loss(self, encoded: Tensor, lengths: Tensor, targets: Graph) -> dict[str, Tensor]:
        scores, lengths = self.log_posteriors(encoded, lengths)
        graph = hmm.with_transitions(targets, self.head.stay)
        totals = total_score(graph, FULL_SUM_SCALE * self.head.divided(scores), lengths)
        fits = totals != -torch.inf
        return {"loss": -torch.where(fits, totals, 0).sum() / (lengths * fits).sum().clamp(min=1)}

    def errors(self, encoded: Tensor, lengths: Tensor, batch: Batch) -> tuple[int, int]:
        """Against the network's own forced alignment, since there is no other."""
        scores, lengths = self.log_posteriors(encoded, lengths)
        path = best_path(hmm.with_transitions(batch.targets, self.head.stay), self.head.divided(scores), lengths)[1]
        return _frame_errors(scores, batch.targets.outputs.gather(1, path.clamp(min=0)).masked_fill(path < 0, IGNORED))


def _frame_errors(scores: Tensor, targets: Tensor) -> tuple[int, int]:
    counted = targets != IGNORED
    return int((counted & (scores[:, : targets.shape[1]].argmax(-1) != targets)).sum()), int(counted.sum())


class FrameTraining(GradientTraining):
    """Takes its labels from `source` at first, and later from the network's own alignments."""

    objective: FrameObjective
    dev: FrameObjective

    def __init__(self, run: Run, recognizer: Recognizer, train: Sequence[Utterance], source: Recognizer | None) -> None:
        objectives = FrameObjective(recognizer, train), FrameObjective(recognizer, run.short_dev)
        super().__init__(run, "hybrid", recognizer, *objectives)
        self.objective.smoothing = run.config["hybrid"]["label_smoothing"]
        self.source, self.labelled_at = source, 0
        self._use_labels(0)

    def on_train_start(self) -> None:
        self._use_labels(self.labelled_at)

    def on_train_epoch_start(self) -> None:
        epochs = self.total_steps / self.trainer.num_training_batches * self.trainer.accumulate_grad_batches
        due = {round(share * epochs) for share in self.run.config["hybrid"]["realign"] if share * epochs >= 2}
        if self.current_epoch in due and self.current_epoch > self.labelled_at:
            self._use_labels(self.current_epoch)
            self.model.train()
            self.ranking.clear()  # Frame errors against the old labels and the new do not compare.

    def _use_labels(self, epoch: int) -> None:
        aligner, self.labelled_at = self.recognizer if epoch else self.source, epoch
        clock = aligner.model.clock if aligner else self.model.clock
        for split, objective in (("train", self.objective), ("dev", self.dev)):

            def write(path: Path, objective: FrameObjective = objective) -> None:
                utterances, tying = objective.utterances, objective.tying
                if aligner:
                    found = alignments.align(aligner, utterances)
                else:
                    found = [alignments.from_labels(u, objective.language, clock, tying.shape[3]) for u in utterances]
                labels = [alignments.outputs(rows, tying).astype(np.int16) for rows in found]
                with replacing(path) as temporary:
                    np.savez_compressed(
                        temporary, states=np.concatenate(labels), ends=np.cumsum(list(map(len, labels)))
                    )

            with np.load(self.run.once(self.run.folder / self.name / f"{split}-labels-{epoch}.npz", write)) as stored:
                objective.labels, objective.clock = np.split(stored["states"], stored["ends"][:-1]), clock
        lost = [u.name for u, labels in zip(self.objective.utterances, self.objective.labels) if not len(labels)]
        if len(lost) == len(self.objective.utterances):
            raise ValueError(
                "No training utterance could be aligned."
                if aligner
                else "hybrid.start=labels needs a corpus with phone times."
            )
        self.run.report(f"{len(lost)} train utterances have no frame labels, and are left out", lost)

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        super().on_save_checkpoint(contents)
        contents["labelled_at"] = self.labelled_at

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        super().on_load_checkpoint(contents)
        self.labelled_at = contents["labelled_at"]


def train_hybrid(run: Run, source: Recognizer | None) -> Recognizer:
    options = run.config["hybrid"]
    if options["start"] not in STARTS or (options["gmm"] and options["start"] != "gmm"):
        raise ValueError(f"hybrid.start must be one of {', '.join(STARTS)}, and gmm if hybrid.gmm is given.")
    if options["gmm"] or (source is None and run.source and options["start"] == "gmm"):
        given = load(options["gmm"] or run.config["init_from"], run.device)
        if not isinstance(given.model.head, HMM):
            raise ValueError(f"hybrid.gmm={options['gmm']} is not an HMM system.")
        source = hmm_recognizer(given.model, *hmm_language(run, given))
    if source:
        language, words, tying = source.language, source.settings.closed, source.model.head.table
    else:
        language, words = hmm_language(run)
        tying = hmm.monophones(len(language.tokenizer.tokens), run.config["gmm"]["states"])
    parts = transfer.parts(run)
    parts["head"] = parts["head"] | HMM.sizes(tying)
    step = source.model.clock.step if source else options["frame_ms"] / 1000
    model = Model(parts)
    if "upsampling" not in parts["head"]:
        parts["head"] = parts["head"] | {"upsampling": max(1, round(model.clock.step / step))}
        model = Model(parts)
    recognizer = hmm_recognizer(model, language, words)
    head = recognizer.model.head
    head.tying.copy_(torch.from_numpy(tying))
    if source:  # The same mean durations, should the frame rates differ after all.
        head.stay.copy_((1 - (1 - source.model.head.stay) * recognizer.model.clock.step / step).clamp(min=0.05))
    recognizer.using().search()
    train = alignments.alignable(run, recognizer)
    initialise(run, recognizer, train)
    if options["start"] != "flat":
        return train_network(run, FrameTraining(run, recognizer, train, source))
    objectives = (FullSumObjective(recognizer, utterances) for utterances in (train, run.short_dev))
    return train_network(run, GradientTraining(run, "hybrid", recognizer, *objectives))
