"""The best path of one utterance through its script, as timed words and phones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from asrkit.alignment.refine import Evidence, Refiner
from asrkit.alignment.script import BETWEEN, Script, Scripter
from asrkit.graphs import hmm
from asrkit.graphs.ctc import ctc_graph
from asrkit.graphs.sweeps import best_path
from asrkit.heads import HMM, Templates
from asrkit.heads.hmm import BEAM
from asrkit.model import Model
from asrkit.records import Alignment, Span
from asrkit.text.language import Language

WILDCARD_COST = 1.0  # Nats a frame, below its best score, for what the model cannot say.
CLOSED_GAP = 0.2  # Seconds. CTC marks moments, so a shorter gap between two words is shared out between them.
CTC_MARGIN = 0.04  # What they get of a longer one.
DOUBTFUL_HMM, DOUBTFUL_CTC = 0.47, 0.1  # Confidences between those of right and of swapped transcripts on dev sets.


@dataclass
class Path:
    """The best path.

    Attributes:
        nodes, starts, ends: each node of the script that it visits, its first frame, and the one after its last.
        states: (T,) each frame's state in the graph, whose (S,) `outputs` are columns of the scores.
    """

    nodes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    states: np.ndarray
    outputs: np.ndarray


class Aligner:
    def __init__(self, model: Model, language: Language, refiner: Refiner | None = None) -> None:
        if isinstance(model.head, Templates):
            raise ValueError("A model of templates does not align transcripts. Train one with experiment=align.")
        self.model, self.head, self.is_hmm = model, model.head, isinstance(model.head, HMM)
        self.script, self.scale = Scripter(language, self.is_hmm), getattr(model.head, "scale", 1.0)
        # Frames that overlap repeat each other's evidence, so shorter ones count for less.
        self.refiner = refiner or Refiner(min(1.0, 240 * model.clock.step / self.scale))
        self.doubtful = DOUBTFUL_HMM if self.is_hmm else DOUBTFUL_CTC

    @cached_property
    def _state_phones(self) -> Tensor:
        return torch.from_numpy(self.head.owners)

    def prepared(self, scores: Tensor) -> Tensor:
        """(T, V) on the host, less each frame's best, and with a column that stands for any sound."""
        scores = scores.float().cpu()
        scores = torch.nn.functional.pad(scores - scores.amax(1, keepdim=True), (0, 1 - self.is_hmm))
        if not self.is_hmm:
            scores[:, -1] = scores[:, 1:-1].amax(1) - WILDCARD_COST
            return scores
        owners = self._state_phones
        speech = scores[:, owners > hmm.SILENCE].amax(1, keepdim=True)
        return torch.where(owners == hmm.GARBAGE, speech - WILDCARD_COST * self.scale / 3, scores)

    def path(self, script: Script, scores: Tensor, finish: bool = True) -> Path:
        """Through `prepared` scores. Unless it has to `finish`, it may stop anywhere in the script."""
        nodes: list[int] = []
        if self.is_hmm:
            graph = hmm.expand(script.network, self.head.table, nodes)
            graph = hmm.with_transitions(replace(graph, weights=self.scale * graph.weights), self.head.stay.cpu())
        else:
            graph = ctc_graph(script.network, nodes)
        wide = graph.outputs.shape[1] * len(scores) > 2e7  # Only then is a beam worth its risk.
        graph = replace(
            graph, final=graph.final if finish else torch.zeros_like(graph.final), beam=4 * BEAM if wide else np.inf
        )
        states = best_path(graph, scores[None], torch.tensor([len(scores)]))[1][0].numpy()
        if states[0] < 0:
            seconds = len(scores) * self.model.clock.step
            raise ValueError(f"the transcript is too long for its {seconds:.2f} s of audio")
        by_frame = np.array(nodes)[states]
        edges = np.flatnonzero(np.diff(by_frame, prepend=-9, append=-9))
        kept = by_frame[edges[:-1]] != hmm.EDGE
        return Path(by_frame[edges[:-1]][kept], edges[:-1][kept], edges[1:][kept], states, graph.outputs[0].numpy())

    def evidence(self, script: Script, path: Path, scores: Tensor, wave: Tensor) -> Evidence:
        row = torch.from_numpy(path.outputs[path.states[np.diff(path.states, prepend=-1) != 0]])
        tokens, stay = np.array(script.network.phones)[path.nodes], self.head.stay.cpu()[row]
        return Evidence(scores[:, row], stay, tokens, path.starts, self.model.clock, wave, self.model.sample_rate)

    def __call__(self, script: Script, scores: Tensor, wave: Tensor) -> Alignment:
        """From one utterance's (T, V) frame scores and its samples."""
        if not script.units:
            return Alignment([], [])
        scores, seconds = self.prepared(scores), len(wave) / self.model.sample_rate
        path = self.path(script, scores)
        owners = np.array(script.owners)[path.nodes]
        fit = scores.numpy()[np.arange(len(scores)), path.outputs[path.states]] / self.scale
        if self.is_hmm:
            edges = np.array([0, *self.refiner(self.evidence(script, path, scores, wave)), seconds])
            starts, ends = edges[:-1], edges[1:]
            spoken = np.repeat(np.array(script.network.phones)[path.nodes] > hmm.SILENCE, path.ends - path.starts)
        else:
            starts, ends = self._widened(path, owners, seconds, script.of_phones)
            spoken = path.outputs[path.states] > 0
        # Speech that the transcript lacks shows as a poor fit in pauses and unknown words, so their losses count
        # but not their length.
        confidence = float(np.exp(fit.sum() / max(1, spoken.sum())))
        tokens = [self.script.names[script.network.phones[node]] for node in path.nodes]
        timed = [
            (
                owner,
                Span(script.units[owner] if script.of_phones else token, start, end, float(np.exp(fit[a:b].mean()))),
            )
            for owner, token, start, end, a, b in zip(
                owners, tokens, starts.tolist(), ends.tolist(), path.starts, path.ends
            )
            if owner != BETWEEN
        ]
        groups = ((owner, [span for _, span in group]) for owner, group in groupby(timed, lambda pair: pair[0]))
        words = [] if script.of_phones else [_whole(script.units[owner], spans) for owner, spans in groups]
        phones = [span for _, span in timed if script.of_phones or span.label != "|"]
        return Alignment(words, phones, script.unknown, confidence, confidence < self.doubtful)

    def _widened(
        self, path: Path, owners: np.ndarray, seconds: float, of_phones: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each CTC token takes half of the gaps beside it, or only a margin of a pause between words."""
        starts, ends = (
            np.clip(self.model.clock.offset + x * self.model.clock.step, 0, seconds) for x in (path.starts, path.ends)
        )
        real = np.flatnonzero(owners != BETWEEN)
        starts[real] = np.minimum(starts[real], ends[real] - 1e-4).clip(0)
        gaps = starts[real[1:]] - ends[real[:-1]]
        closed = (gaps < CLOSED_GAP) | (np.diff(owners[real]) == 0) | (of_phones & (np.diff(real) == 1))
        middles = ends[real[:-1]] + gaps / 2
        starts[real[1:]] = np.where(closed, middles, starts[real[1:]] - CTC_MARGIN)
        ends[real[:-1]] = np.where(closed, middles, ends[real[:-1]] + CTC_MARGIN)
        starts[real[0]], ends[real[-1]] = (
            max(0, starts[real[0]] - CTC_MARGIN),
            min(seconds, ends[real[-1]] + CTC_MARGIN),
        )
        return starts, ends


def _whole(label: str, spans: Sequence[Span]) -> Span:
    confidence = np.average([span.confidence or 0 for span in spans], weights=[span.end - span.start for span in spans])
    return Span(label, spans[0].start, spans[-1].end, float(confidence))


def snapped(words: Sequence[Span], phones: Sequence[Span]) -> list[Span]:
    """Words that were aligned by themselves, moved to the nearest boundaries of the given phones."""
    edges, found = np.unique([time for span in phones for time in (span.start, span.end)]), list(words)
    for index, word in enumerate(words):
        start, end = (float(edges[np.abs(edges - time).argmin()]) for time in (word.start, word.end))
        if start >= end:  # Fewer phones than words: the two transcripts do not describe the same speech.
            return list(words)
        found[index] = replace(word, start=start, end=end)
    return found
