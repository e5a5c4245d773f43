"""Frame labels for HMM training. Each is a (T, 4) array of phone, left phone, right phone and state number."""

from collections.abc import Sequence

import numpy as np

from asrkit.console import track
from asrkit.frames import Clock
from asrkit.graphs import hmm
from asrkit.graphs.sweeps import best_path
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.text.language import Language
from asrkit.text.phones import PAUSE_LABELS, fold_timit
from asrkit.training.run import Run

NONE = np.zeros((0, 4), np.int16)


def alignable(run: Run, recognizer: Recognizer) -> list[Utterance]:
    """The training utterances that have a transcript, and a frame for each of its states."""
    language, states = recognizer.language, recognizer.model.head.tying.shape[3]

    def check(utterance: Utterance) -> None:
        if not (utterance.phones or language.normalizer(utterance.text)):
            raise ValueError("the transcript is empty")

    train = run.usable(run.corpus.train, check) + run.strings("train")
    return run.fitting(train, recognizer.model, (states * hmm.transcript_network(u, language).shortest for u in train))


def align(recognizer: Recognizer, utterances: Sequence[Utterance]) -> list[np.ndarray]:
    """By the best path through each transcript. An utterance that has none, or cannot be read, gets no frames."""
    head, found, progress = recognizer.model.head, [NONE] * len(utterances), track(utterances, "Aligning")
    owners = head.owners
    for batch in recognizer.scored(utterances, {}, transform=False):
        graph = head.graphs([hmm.transcript_network(utterances[i], recognizer.language) for i in batch.indices])
        paths = best_path(graph, batch.scores, batch.lengths)[1].cpu().numpy()
        for index, path, outputs, _ in zip(batch.indices, paths, graph.outputs.cpu().numpy(), progress):
            if len(path := path[path >= 0]):
                found[index] = hmm.contexts(path, owners[outputs[path]], head.tying.shape[3]).astype(np.int16)
    return found


def from_labels(utterance: Utterance, language: Language, clock: Clock, states: int) -> np.ndarray:
    """From the corpus's phone times, with each phone's frames shared evenly among its states. Gaps are silence."""
    if not utterance.phone_spans:
        return NONE
    times = clock.middles(max(1, int(utterance.seconds / clock.step)))
    found = np.tile(np.array([hmm.SILENCE] * 3 + [states // 2], np.int16), (len(times), 1))
    phone = hmm.SILENCE
    for span in utterance.phone_spans:
        for label in fold_timit([span.label], language.timit_set or 61):  # A label that folding drops joins the last.
            phone = language.tokenizer.ids.get(label, hmm.SILENCE if label in PAUSE_LABELS else hmm.GARBAGE)
        start, end = np.searchsorted(times, [span.start, span.end])
        found[start:end, 0], found[start:end, 3] = phone, (np.arange(end - start) + 0.5) * states // max(1, end - start)
    return found


def outputs(alignment: np.ndarray, tying: np.ndarray) -> np.ndarray:
    """(T,) each frame's output under a tying table, which need not be the one that aligned it."""
    phones, lefts, rights, states = alignment.T
    return tying[phones, lefts % tying.shape[1], rights % tying.shape[2], states].astype(np.int64)
