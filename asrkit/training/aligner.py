"""The stage that refines an HMM system's boundaries. Each step is kept only if it lowers the mean error on dev."""

import copy
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.adaptation.speakers import warps_of
from asrkit.aligning import align_all
from asrkit.alignment import features, svm
from asrkit.alignment.refine import Evidence, Refiner
from asrkit.alignment.writer import Writer
from asrkit.console import track
from asrkit.data.audio import read_part
from asrkit.data.corpora import SPLITS
from asrkit.files import write_text
from asrkit.heads import GMM
from asrkit.heads.gaussians import Gaussians, expanded
from asrkit.recognizer import Recognizer
from asrkit.records import Span, Utterance
from asrkit.scoring import boundaries
from asrkit.tiers import filled
from asrkit.training import boundary_error
from asrkit.training.run import Run

log = logging.getLogger(__name__)

SCALES = (0.12, 0.25, 0.5, 1, 2)  # Around the usual one.
SPECTRUM_WEIGHTS = (0.015, 0.03, 0.06)
DURATION_WEIGHTS = (0.25, 0.5, 1.0, 2.0)
SHARPNESSES = (1.0, 2.0, 4.0, 8.0, 100.0)
NEGATIVES = (0.02, 0.03)  # Seconds from a true boundary, and from any other at least the first.
JUDGED = 400  # Utterances of a split, at most, whose scores are held in memory.


def _labels(u: Utterance) -> list[Span]:
    """With pauses in the gaps."""
    return filled(u.phone_spans, u.phone_spans[-1].end)


def _tokens(recognizer: Recognizer, spans: Sequence[Span]) -> np.ndarray:
    return np.array([recognizer.aligner.script.token(span.label) or 0 for span in spans])


class _Trial:
    """The labelled utterances of a split on their best paths, to be refined in different ways."""

    def __init__(self, recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
        self.cases: list[tuple[Evidence, np.ndarray, Utterance]] = []
        aligner, utterances = recognizer.aligner, [u for u in utterances if u.phone_spans]
        utterances = utterances[:: 1 + (len(utterances) - 1) // JUDGED or 1]
        for batch in recognizer.scored(utterances, {}, transform=False):
            for index, x, length, wave in zip(batch.indices, batch.scores, batch.lengths, batch.waves):
                u, scores = utterances[index], aligner.prepared(x[:length])
                script = aligner.script([span.label for span in u.phone_spans], True)
                if script.network.shortest * recognizer.model.head.tying.shape[3] <= length:
                    path = aligner.path(script, scores)
                    given = np.flatnonzero(np.array(script.owners)[path.nodes] >= 0)
                    self.cases.append((aligner.evidence(script, path, scores, wave), given, u))

    def record(self, refiner: Refiner) -> dict[str, Any]:
        pairs = []
        for evidence, given, u in self.cases:
            starts = np.array([0, *refiner(evidence)])[given]
            pairs.append((u.phone_spans, [replace(span, start=start) for span, start in zip(u.phone_spans, starts)]))
        return boundaries.phone_record(pairs)

    def best(self, refiners: Sequence[Refiner]) -> tuple[float, Refiner]:
        return min(((self.record(refiner)["mean_ms"], refiner) for refiner in refiners), key=lambda pair: pair[0])


def _waves(recognizer: Recognizer, utterances: Sequence[Utterance]) -> Iterator[tuple[Tensor, list[Span]]]:
    for u in track(utterances, "Learning boundaries"):
        yield read_part(u, recognizer.model.sample_rate), _labels(u)


def _discriminative(run: Run, recognizer: Recognizer, train: Sequence[Utterance], scale: float) -> Recognizer:
    model = copy.deepcopy(recognizer.model).cpu()

    def examples() -> Iterator[tuple[Tensor, Tensor, np.ndarray]]:
        for u, (wave, spans) in zip(train, _waves(recognizer, train)):
            x = model.features(wave[None], torch.tensor([len(wave)]), warps_of([u.warp]))[0][0]
            times = model.clock.middles(len(x))
            truth = np.searchsorted([span.start for span in spans[1:]], times)
            yield x, wave.new_tensor(_tokens(recognizer, spans)).long(), truth

    for _ in range(run.config["align"]["error_iterations"]):
        boundary_error.improve(model.head, examples(), scale)
    return replace(recognizer, model=model.to(recognizer.model.device))


def _spectra(recognizer: Recognizer, train: Sequence[Utterance]) -> np.ndarray:
    """A Gaussian for each state, from its equal share of each labelled phone, drawn towards the standard normal."""
    phones, _, _, states = recognizer.model.head.tying.shape
    rate, shares = recognizer.model.sample_rate, (np.arange(3 * states) + 0.5) / (3 * states)
    sums = 5 * expanded(torch.tensor([[-1.0], [1]]).expand(phones * states, 2, features.CEPSTRA)).sum(1)
    for wave, spans in _waves(recognizer, train):
        times = np.concatenate([span.start + (span.end - span.start) * shares for span in spans])
        rows = torch.from_numpy(states * _tokens(recognizer, spans)[:, None] + (states * shares).astype(int)).flatten()
        sums.index_add_(0, rows, expanded(features.cepstra_at(features.boundary_vectors(wave, rate), times, rate)))
    gaussians = Gaussians(features.CEPSTRA, len(sums), 1)
    gaussians.update(sums[:, None], sums[:, -1], torch.tensor(0.05), 1)
    return gaussians.table()[:, 0].numpy()


def _durations(recognizer: Recognizer, train: Sequence[Utterance]) -> np.ndarray:
    """Log-normal, and drawn towards everyone's for a rare phone."""
    lengths = defaultdict(list)
    for spans in map(_labels, train):
        for token, span in zip(_tokens(recognizer, spans), spans):
            lengths[token].append(np.log(max(span.end - span.start, 0.005)))
    every = np.concatenate(list(lengths.values()))
    imagined = (every.mean() + every.std() * np.array([-1.5, 1.5])).tolist()
    samples = [lengths[token] + imagined for token in range(len(recognizer.language.tokenizer.tokens))]
    return np.array([(np.mean(sample), np.std(sample)) for sample in samples])


def _machines(run: Run, recognizer: Recognizer, train: Sequence[Utterance]) -> dict[str, Any] | None:
    rate, rng, pairs, examples = recognizer.model.sample_rate, np.random.default_rng(run.config["seed"]), [], []
    clock = features.frontend(rate).clock
    for wave, spans in _waves(recognizer, train):
        vectors, tokens = features.boundary_vectors(wave, rate), _tokens(recognizer, spans)
        true = np.array([span.start for span in spans[1:]])
        times = true[:, None] + rng.uniform(*NEGATIVES, (len(true), 3)) * [0, -1, 1]
        found = vectors[((times - clock.offset) / clock.step).round().astype(int).clip(0, len(vectors) - 1)]
        found[:, 1:][np.abs(times[:, 1:, None] - true).min(2, initial=1) < NEGATIVES[0]] = np.nan
        pairs.append(np.stack([tokens[:-1], tokens[1:]], 1))
        examples.append(found)
    return svm.train_machines(recognizer.language.tokenizer.tokens, np.concatenate(pairs), np.concatenate(examples))


def refine(run: Run, recognizer: Recognizer) -> Recognizer:
    train = [u for u in run.corpus.train if u.phone_spans]
    if not train or not (dev := _Trial(recognizer, run.short_dev)).cases:
        log.info("refine: without phone times in train and dev, boundaries are the medians of their posteriors.")
        return recognizer
    kept, error, steps = Refiner(), np.inf, list[dict[str, Any]]()
    test = _Trial(recognizer, [u for u in run.corpus.test if u.seconds <= run.config["data"]["max_seconds"]])

    def consider(step: str, refiners: Sequence[Refiner], dev: _Trial, test: _Trial) -> bool:
        nonlocal kept, error
        found, refiner = dev.best(refiners)
        steps.append({"step": step, "kept": found < error, "dev": dev.record(refiner), "test": test.record(refiner)})
        log.info(
            f"refine: {step}, {'kept' if found < error else 'not kept'}. Dev {boundaries.describe(steps[-1]['dev'])}"
        )
        kept, error = (refiner, found) if found < error else (kept, error)
        return steps[-1]["kept"]

    usual = recognizer.aligner.refiner.scale
    consider("best path", [kept], dev, test)
    consider("posterior medians", [Refiner(usual * factor) for factor in SCALES], dev, test)
    if (
        isinstance(recognizer.model.head, GMM)
        and recognizer.model.encoder is None
        and run.config["align"]["error_iterations"]
    ):
        other = _discriminative(run, recognizer, train, kept.scale or usual)
        trials = [_Trial(other, [u for *_, u in trial.cases]) for trial in (dev, test)]
        if consider("minimum boundary error training", [Refiner(usual * factor) for factor in SCALES], *trials):
            recognizer, (dev, test) = other, trials
    if not isinstance(recognizer.model.head, GMM):
        sharp = replace(kept, spectra=_spectra(recognizer, train))
        options = [
            replace(sharp, scale=usual * factor, spectrum_weight=w) for factor in SCALES for w in SPECTRUM_WEIGHTS
        ]
        consider("spectral Gaussians", options, dev, test)
    timed = replace(kept, scale=kept.scale or usual, durations=_durations(recognizer, train))
    consider("durations", [replace(timed, duration_weight=weight) for weight in DURATION_WEIGHTS], dev, test)
    if run.config["align"]["svm"] and (machines := _machines(run, recognizer, train)):
        options = [replace(kept, machines=machines, sharpness=sharpness) for sharpness in SHARPNESSES]
        consider(f"SVMs for {len(machines['bias'])} clusters", options, dev, test)
    write_text(run.folder / "refine" / "steps.json", json.dumps(steps, indent=2) + "\n")
    return replace(recognizer, refinement=vars(kept))


def align_corpus(run: Run, recognizer: Recognizer) -> dict[str, Any]:
    """Write every utterance's TextGrid, and score the boundaries of dev and test where they have true ones."""
    folder, records = run.folder / "alignments", dict[str, Any]()
    for split in SPLITS:
        utterances, faults = [u for u in getattr(run.corpus, split) if u.duration], []
        utterances += run.too_long * (split == "train")
        writer, pairs = Writer(folder / split, "textgrid", utterances, fresh=False), []
        for _, (u, found) in zip(track(utterances, f"Aligning {split}"), align_all(recognizer, utterances)):
            failed = isinstance(found, Exception)
            writer.add(u, None if failed else found)
            faults += [f"{u.name}: {found if failed else found.note}"] if failed or found.note else []
            pairs += [(u.phone_spans, [] if failed else found.phones)] if split != "train" and u.phone_spans else []
        run.report(f"{len(faults)} {split} utterances could not be aligned", faults)
        spoken = [replace(u, phones=None) for u in utterances if u.word_spans and split != "train"]
        words = [(u.word_spans, getattr(found, "words", [])) for u, found in align_all(recognizer, spoken)]
        scores = {"": pairs and boundaries.phone_record(pairs), "_words": words and boundaries.word_record(words)}
        records |= {split + name: record for name, record in scores.items() if record}
    for name, record in records.items():
        print(f"{name:<12}{boundaries.describe(record)}", flush=True)
    log.info(f"The TextGrids are in {folder}")
    return records
