"""Expectation maximisation for GMM-HMMs as a Lightning module. An epoch is one iteration, and one step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor, nn

from asrkit.adaptation import fmllr
from asrkit.graphs import hmm
from asrkit.graphs.graph import Graph
from asrkit.heads.baum_welch import Accumulators, Expectation, expect
from asrkit.heads.hmm import BEAM
from asrkit.recognizer import Recognizer
from asrkit.training.chunks import Chunks, Features
from asrkit.training.run import Run
from asrkit.training.spill import Spill
from asrkit.training.trainer import Stage, fit, new_trainer

LEAST_FRAMES = 5.0  # A Gaussian with fewer keeps its parameters.
LEAST_POSTERIOR = 1e-4
ADAPTATION = (0.1, 0.2, 0.35, 0.6)  # When the speakers' transforms are estimated.


class EMTraining(Stage):
    """With an adaptive head this is speaker-adaptive training (Anastasakos and others, 1996).

    The adapted Gaussians are then the ones trained, and the last iteration's posteriors give the plain ones.
    """

    saves_mid_epoch = False

    def __init__(self, run: Run, name: str, recognizer: Recognizer, chunks: Chunks, floor: float) -> None:
        super().__init__(recognizer, name)
        self.run, self.options, self.chunks, self.head = run, run.config["gmm"], chunks, recognizer.model.head
        self.gaussians = self.head.adapted or self.head.gaussians
        self.floor = floor * self.gaussians.variances[:, 0].mean(0)
        self.transforms: dict[int, Tensor] = {}  # By chunk, for each of its speakers.
        self.automatic_optimization = False
        self.unused = nn.Parameter(torch.zeros(()))  # DDP needs a parameter, and Lightning counts optimiser steps.

    @property
    def total_steps(self) -> int:
        return min(limit for limit in (self.trainer.max_epochs, self.trainer.max_steps) if limit and limit > 0)

    def _progress(self, share: float) -> float:
        """How far the mixtures should have grown, from 0 to 1, when this share of the current iteration is done."""
        start, end = self.options["growth"]
        return ((self.current_epoch + share) / self.total_steps - start) / (end - start)

    @property
    def _growing(self) -> bool:
        return self._progress(1) > 0 and self._progress(0) < 1 and self.current_epoch < self.total_steps - 1

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD([self.unused], lr=0)

    def on_train_epoch_start(self) -> None:
        is_last = self.head.adapted is not None and self.current_epoch == self.total_steps - 1
        self.sums = [Accumulators(self.gaussians, self.options["weighting"]) for _ in range(1 + is_last)]
        self.moved: dict[int, Tensor] = {}
        self.failed: list[int] = []
        self.swept, self.batches = Spill(self.run.folder), 0

    @torch.no_grad()
    def training_step(self, chunk: int, batch_index: int) -> None:
        if chunk < len(self.chunks):
            self._accumulate(chunk)
        if self.trainer.is_last_batch or batch_index + 1 == self.trainer.num_training_batches:
            self._maximise()
            self.optimizers().step()  # type: ignore[union-attr]

    def _expectations(self, chunk: int) -> Iterator[tuple[Features, Tensor, Expectation]]:
        batches = self.chunks.features(chunk)
        for batch, graph in zip(
            batches, self.chunks.remembered((self.name, chunk), lambda: list(map(self._graph, batches)))
        ):
            plain, lengths = self.model.encode(batch.x.to(self.device), batch.lengths.to(self.device))
            x = plain
            if chunk in self.transforms:
                x = fmllr.transformed(plain, self.transforms[chunk][batch.speakers].to(self.device))
            graph = replace(hmm.with_transitions(graph.to(self.device), self.head.stay), beam=BEAM)
            # From a flat start every path is as good as any other, so the first counts are always soft.
            yield (
                batch,
                plain,
                expect(
                    self.gaussians,
                    x,
                    lengths,
                    graph,
                    self.options["viterbi"] and self.current_epoch > 0,
                    LEAST_POSTERIOR,
                ),
            )

    def _graph(self, batch: Features) -> Graph:
        return Graph.stack([hmm.expand(network, self.head.table) for network in self.chunks.networks(batch)])

    def _accumulate(self, chunk: int) -> None:
        if self.head.adapted is not None and self.current_epoch in {
            int(share * self.total_steps) for share in ADAPTATION
        }:
            statistics = fmllr.Statistics(len(self.chunks.speakers[chunk]), self.gaussians, self.head.table)
            for batch, plain, found in self._expectations(chunk):
                statistics.add(found, plain, batch.speakers)
            self.transforms[chunk] = self.moved[chunk] = statistics.solve()[0].cpu()
        for batch, plain, found in self._expectations(chunk):
            for sums, x in zip(self.sums, (None, plain)):
                sums.add(found, x)
            if self._growing and self.options["refits"]:
                self.swept.put(self.batches, found)
                self.batches += 1
            fits = np.isfinite(found.totals)
            self.failed += np.array(batch.indices)[~fits].tolist()
            if chunk in self.transforms:  # The Jacobians make likelihoods comparable across transforms.
                volumes = self.transforms[chunk][batch.speakers, :, :-1].slogdet().logabsdet
                self.sums[0].log_likelihood += float((volumes * batch.lengths)[fits].sum())

    def _maximise(self) -> None:
        sums, *plain = (reduce(Accumulators.merge, self.gathered([part])) for part in self.sums)
        self.transforms |= dict(self.gathered(list(self.moved.items())))
        frames, moments = torch.from_numpy(sums.frames).to(self.device), torch.from_numpy(sums.moments).to(self.device)
        self._report(sums.frames)
        self.gaussians.update(moments, frames, self.floor, LEAST_FRAMES)
        self.head.update_transitions(torch.from_numpy(sums.stays).to(self.device), moments[..., -1].sum(1))
        figures = {"train_log_likelihood": sums.log_likelihood / sums.frames.sum()}
        figures["gaussians"] = float((self.gaussians.weights > 0).sum())
        self.log_dict(figures, prog_bar=True, on_step=False, on_epoch=True, batch_size=1)
        refits = self.options["refits"]
        for done in range(max(1, refits) * self._growing):
            most = round(self.gaussians.weights.shape[1] ** min(self._progress((done + 1) / max(1, refits)), 1))
            self.gaussians.split((frames / self.options["frames_per_gaussian"]).clamp(1, most).long())
            if not refits:
                break
            # The states' posteriors are kept and only shared out again, at a fraction of a sweep's cost.
            sums, table = Accumulators(self.gaussians, self.options["weighting"]), self.gaussians.table().cpu().numpy()
            for index in range(self.batches):
                sums.add(replace(self.swept.get(index), table=table))
            moments = torch.from_numpy(reduce(Accumulators.merge, self.gathered([sums])).moments).to(self.device)
            self.gaussians.update(moments, frames, self.floor, LEAST_FRAMES)
        if self.head.adapted is not None:
            self.head.gaussians.load_state_dict(self.gaussians.state_dict())
        for unadapted in plain:
            self.head.gaussians.update(
                torch.from_numpy(unadapted.moments).to(self.device), frames, self.floor, LEAST_FRAMES
            )

    def _report(self, frames: np.ndarray) -> None:
        names = [self.chunks.utterances[index].name for index in sorted(self.gathered(self.failed))]
        self.run.report(f"{len(names)} train utterances fit no path through their transcripts, and are left out", names)
        names = [
            f"{self.chunks.utterances[i].name}: {error}"
            for i, error in self.gathered(list(self.chunks.unreadable.items()))
        ]
        self.run.report(
            f"{len(set(names))} train utterances cannot be read after all, and are left out", sorted(set(names))
        )
        if not frames.any():
            raise ValueError("No training utterance could be aligned.")
        if self.current_epoch == self.total_steps - 1:
            owners, tokens = self.head.owners, self.recognizer.language.tokenizer.tokens
            empty = np.bincount(owners[(frames < LEAST_FRAMES) & (owners > hmm.SILENCE)], minlength=len(tokens))
            unseen = np.bincount(owners, frames) == 0
            details = [
                f"{tokens[p]}: {'never seen in training' if unseen[p] else f'{empty[p]} states'}"
                for p in np.flatnonzero(empty)
            ]
            self.run.report(
                f"{empty.sum()} states of {len(details)} phones have almost no frames, and stay untrained", details
            )

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        super().on_save_checkpoint(contents)
        contents["transforms"] = self.transforms

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        self.transforms = contents["transforms"]


class _Share:
    """The chunks of this process. All take as many steps, some with a chunk past the last."""

    def __init__(self, count: int, trainer: Trainer) -> None:
        self.count, self.trainer = count, trainer

    def __len__(self) -> int:
        return -(-self.count // self.trainer.world_size)

    def __iter__(self) -> Iterator[int]:
        yield from range(self.trainer.global_rank, len(self) * self.trainer.world_size, self.trainer.world_size)


def train_em(run: Run, name: str, recognizer: Recognizer, chunks: Chunks, options: dict[str, Any]) -> Recognizer:
    trainer = new_trainer(
        run, name, options["iterations"], precision="32-true", gradient_clip_val=None, accumulate_grad_batches=1
    )
    fit(
        run, trainer, EMTraining(run, name, recognizer, chunks, options["variance_floor"]), _Share(len(chunks), trainer)
    )
    return recognizer
