"""The GMM stages: how monophones and tied triphones begin, before EM takes over."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.encoders import Projection
from asrkit.frames import valid_mask
from asrkit.graphs.hmm import monophones
from asrkit.graphs.tying import tie_states
from asrkit.heads import HMM
from asrkit.heads.gaussians import expanded
from asrkit.loader import load
from asrkit.model import Model
from asrkit.recognizer import Recognizer
from asrkit.training import alignments
from asrkit.training.chunks import Chunks
from asrkit.training.em import LEAST_FRAMES, train_em
from asrkit.training.language import hmm_language, hmm_recognizer
from asrkit.training.network import fit_statistics
from asrkit.training.run import Run
from asrkit.training.segments import Segments

log = logging.getLogger(__name__)

LEAST_VARIANCE = 1e-4
ADAPTED_WEIGHT = 1.4  # Adapted Gaussians are sharper, so tuning starts from more of the language model.


def _model(frontend: dict[str, Any], encoder: dict[str, Any] | None, tying: np.ndarray, **head: Any) -> Model:
    model = Model(
        {"frontend": frontend, "encoder": encoder, "head": {"_target_": "asrkit.heads.GMM", **HMM.sizes(tying), **head}}
    )
    model.head.tying.copy_(torch.from_numpy(tying))
    return model


def _start(model: Model, statistics: Tensor) -> None:
    """Give each state one Gaussian from its (V, 2 D + 1) statistics, or from everyone's if it has too few frames."""
    pooled = statistics.sum(0).expand_as(statistics)
    for gaussians in filter(None, (model.head.gaussians, model.head.adapted)):
        for sums in (pooled, statistics):
            gaussians.update(sums[:, None], sums[:, -1], torch.tensor(LEAST_VARIANCE), LEAST_FRAMES)


def _chunks(run: Run, name: str, recognizer: Recognizer) -> Chunks:
    utterances = alignments.alignable(run, recognizer)
    if name != "gmm_labels":
        return Chunks(utterances, recognizer, run.folder)
    untimed = [u.name for u in utterances if not u.phone_spans]
    run.report(f"{len(untimed)} train utterances have no phone times, and are aligned but not learned from", untimed)
    return Segments([u for u in utterances if u.phone_spans], recognizer, run.folder)


def _run_em(run: Run, name: str, options: dict[str, Any], begin: Callable[[], tuple[Recognizer, Chunks]]) -> Recognizer:
    """Every process, and a resumed run, starts from the same saved model."""
    made: list[Chunks] = []

    def save_start(path: Any) -> None:
        recognizer, chunks = begin()
        made.append(chunks)
        recognizer.save(path)

    recognizer = load(run.once(run.folder / name / "start.ckpt", save_start), "cpu")
    chunks = made[0] if made else _chunks(run, name, recognizer)
    return train_em(run, name, recognizer, chunks, options)


def train_monophones(run: Run, previous: Recognizer | None, name: str = "gmm_mono") -> Recognizer:
    """As `gmm_labels`, between the corpus's own phone boundaries."""
    options, sizes = run.config["gmm"], run.config["gmm"][name.removeprefix("gmm_")]

    def flat_start() -> tuple[Recognizer, Chunks]:
        language, words = hmm_language(run)
        frontend = options["frontend"] if "hybrid" in run.config["stages"] else run.config["frontend"]
        tying = monophones(len(language.tokenizer.tokens), options["states"])
        model = _model(frontend, None, tying, mixtures=sizes["mixtures"], adaptive=sizes.get("adapt", False))
        recognizer = hmm_recognizer(model, language, words)
        recognizer.using().search()  # A language model that does not fit should stop the run now.
        chunks = _chunks(run, name, recognizer)
        fit_statistics(model, chunks.utterances)
        pooled = sum(expanded(b.x[valid_mask(b.lengths, b.x.shape[1])]).sum(0, dtype=torch.float64) for b in chunks)
        _start(model, pooled.expand(len(model.head.stay), -1))  # type: ignore[union-attr]
        if constant := int((model.head.gaussians.variances[0, 0] <= LEAST_VARIANCE).sum()):
            log.warning(f"{constant} of the {model.frontend.output_dim} features are constant over the training set.")
        return recognizer, chunks

    return _run_em(run, name, sizes, flat_start)


def refit(run: Run, previous: Recognizer | None) -> Recognizer:
    """More iterations for the GMM system of `init_from`, on this run's corpus."""

    def from_source() -> tuple[Recognizer, Chunks]:
        assert run.source
        recognizer = hmm_recognizer(run.source.model, *hmm_language(run, run.source))
        recognizer.using().search()
        log.info(f"Starting from {run.config['init_from']}: all of its states and Gaussians are loaded.")
        return recognizer, _chunks(run, "gmm_refit", recognizer)

    return _run_em(run, "gmm_refit", run.config["gmm"]["refit"], from_source)


def _aligned(
    chunks: Chunks, labels: list[np.ndarray], features: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """For each batch, the (N, D) frames that have labels, and their (N, 4) labels."""
    for batch in chunks:
        x, rows = features(batch.x, batch.lengths), [labels[index] for index in batch.indices]
        yield x[valid_mask(torch.tensor(list(map(len, rows))), x.shape[1])].double(), np.concatenate(rows)


def train_triphones(run: Run, previous: Recognizer) -> Recognizer:
    options, old = run.config["gmm"]["tri"], previous.model

    def from_alignments() -> tuple[Recognizer, Chunks]:
        chunks = _chunks(run, "gmm_tri", previous)
        labels, table = alignments.align(previous, chunks.utterances), old.head.table
        sizes = {"output_dim": options["dim"], "context": options["context"]}
        sizes["used_dim"] = old.frontend.output_dim // (1 + old.frontend.deltas)
        sizes = sizes if options["spliced"] else {"output_dim": old.frontend.output_dim, "context": 0}
        projection = Projection(old.frontend.output_dim, **sizes)  # It starts as the identity.
        if options["spliced"]:
            _fit_projection(projection, chunks, labels, table)

        shape = (len(table),) * 3 + (table.shape[3],)
        keys = np.unique(np.concatenate([np.unique(np.ravel_multi_index(tuple(rows.T), shape)) for rows in labels]))
        statistics = torch.zeros(len(keys), 2 * projection.output_dim + 1, dtype=torch.float64)
        for x, rows in _aligned(chunks, labels, lambda x, lengths: projection(x, lengths)[0]):
            statistics.index_add_(
                0, torch.from_numpy(np.searchsorted(keys, np.ravel_multi_index(tuple(rows.T), shape))), expanded(x)
            )
        contexts = np.stack(np.unravel_index(keys, shape), 1)
        tying = tie_states(contexts, statistics.numpy(), shape[2:], options["tied_states"], options["frames_per_state"])
        log.info(f"gmm_tri: {len(keys):,} states of triphones are tied into {tying.max() + 1:,}")

        encoder = {"_target_": "asrkit.encoders.Projection", **sizes}
        model = _model(old.config["frontend"], encoder, tying, mixtures=options["mixtures"], adaptive=options["adapt"])
        model.frontend.load_state_dict(old.frontend.state_dict())
        model.encoder.load_state_dict(projection.state_dict())
        model.head.stay[tying.astype(int).ravel()] = old.head.stay.cpu()[
            np.broadcast_to(table, shape).astype(int).ravel()
        ]
        leaves = torch.from_numpy(alignments.outputs(contexts, tying))
        _start(model, statistics.new_zeros(len(model.head.stay), statistics.shape[1]).index_add_(0, leaves, statistics))
        weight = previous.settings.lm_weight * (ADAPTED_WEIGHT if options["adapt"] else 1)
        return Recognizer(model, previous.language, replace(previous.settings, lm_weight=weight)), chunks

    return _run_em(run, "gmm_tri", options, from_alignments)


def _fit_projection(projection: Projection, chunks: Chunks, labels: list[np.ndarray], tying: np.ndarray) -> None:
    """LDA, with the aligned states as classes."""
    width, classes = len(projection.matrix), int(tying.max()) + 1
    sums, counts, scatter = (
        torch.zeros(size, dtype=torch.float64) for size in ((classes, width), classes, (width, width))
    )
    for x, rows in _aligned(chunks, labels, projection.spliced):
        states = torch.from_numpy(alignments.outputs(rows, tying))
        sums.index_add_(0, states, x)
        counts += states.bincount(minlength=classes)
        scatter += x.T @ x
    projection.fit(sums, counts, scatter)
