"""Each word as a small graph, whatever the head, for the searches that take a word at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from asrkit.frames import Clock
from asrkit.graphs import hmm
from asrkit.graphs.ctc import ctc_graph
from asrkit.graphs.graph import Graph
from asrkit.graphs.sweeps import best_path
from asrkit.graphs.templates import pause_graph, template_graph
from asrkit.heads import HMM, Templates
from asrkit.kernels.words import Models, through
from asrkit.records import Hypothesis, Span

Sayings = Mapping[str, Sequence[tuple[Sequence[int], float]]]  # Each word's token sequences and their probabilities.
Segment = tuple[int, int, int]  # A word, and the boundaries where it begins and where the next one does.


class Word(NamedTuple):
    """A word and the pause that may follow it. `nodes` has each state's index in `tokens`, or -1 in a pause."""

    graph: Graph
    nodes: np.ndarray
    tokens: Sequence[str]


class WordModels:
    """`pause` may come before the first word. `prepared` turns an utterance's (T, size) scores into those to search."""

    def __init__(
        self,
        words: Mapping[str, Word],
        pause: Graph | None,
        clock: Clock,
        size: int,
        prepared: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self.names, self.words, self.pause = list(words), list(words.values()), pause
        self.clock, self.size, self.prepared = clock, size, prepared
        self._graphs = [word.graph for word in self.words] + ([pause] if pause else [])
        self.forward = _packed(self._graphs)

    @cached_property
    def backward(self) -> Models:
        return _packed(
            [replace(g, initial=g.final, final=g.initial, sources=g.targets, targets=g.sources) for g in self._graphs]
        )

    def start(self, scores: np.ndarray, summed: bool) -> np.ndarray:
        """(T + 1,) the score of beginning the first word at each boundary."""
        entering = np.where(np.arange(len(scores) + 1), -np.inf, 0)
        if not self.pause:
            return entering
        return np.maximum(entering, through(self.forward, len(self.words), scores, entering, summed)[0])

    def segments(self, words: Sequence[int], scores: np.ndarray) -> list[Segment]:
        """Of the best path through these words."""
        totals, origins, found, end = self.start(scores, False), [], list[Segment](), len(scores)
        for word in words:
            totals, starts = through(self.forward, word, scores, totals, False)
            origins.append(starts)
        for word, starts in zip(reversed(words), reversed(origins)):
            found.append((word, int(starts[end]), end))
            end = found[-1][1]
        return found[::-1]

    def hypothesis(self, segments: Sequence[Segment], scores: np.ndarray, total: float) -> Hypothesis:
        spans, said = [], []
        for index, start, end in segments:
            word, frames = self.words[index], torch.from_numpy(scores[None, start:end])
            nodes = word.nodes[best_path(word.graph, frames, torch.tensor([end - start]))[1][0].numpy()]
            spoken = np.flatnonzero(nodes >= 0)
            spans.append(
                Span(self.names[index], *(self.clock.seconds(start + int(t)) for t in spoken[[0, -1]] + [0, 1]))
            )
            said.append([word.tokens[node] for node in dict.fromkeys(nodes[spoken].tolist())])
        if said and said[-1][-1] == "|":  # It came from the closing frame.
            said[-1].pop()
        text, tokens = " ".join(span.label for span in spans), [token for tokens in said for token in tokens]
        return Hypothesis(text, tokens, float(total), spans, word_sizes=list(map(len, said)))


def _packed(graphs: Sequence[Graph]) -> Models:
    outputs, initial, final, sources, targets, weights = (
        np.concatenate([getattr(graph, name)[0].numpy() for graph in graphs])
        for name in ("outputs", "initial", "final", "sources", "targets", "weights")
    )
    first_state = np.cumsum([0, *(graph.outputs.shape[1] for graph in graphs)])
    targets = targets + np.repeat(first_state[:-1], [graph.targets.shape[1] for graph in graphs])
    arcs = np.argsort(targets, kind="stable")
    first_arc = np.searchsorted(targets[arcs], np.arange(len(outputs) + 1)).astype(np.uint32)
    return Models(
        first_state,
        outputs.astype(np.uint32),
        initial,
        final,
        first_arc,
        sources[arcs].astype(np.uint32),
        weights[arcs],
    )


def _open_edges(table: np.ndarray, sayings: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A word's model cannot know its neighbours, so a state at its edge takes the best of the tied states it might be.

    Returns:
        The table with a new output for each such group in the place of silent neighbours, the groups' members end to
        end, and where each group starts.
    """
    tying, groups, size = table.astype(np.int64), dict[tuple[int, ...], int](), int(table.max()) + 1
    padded = ([hmm.SILENCE, *said, hmm.SILENCE] for said in sayings if table.shape[1] > 1)
    for left, phone, right in sorted({triple for phones in padded for triple in zip(phones, phones[1:], phones[2:])}):
        possible = table[phone][
            tuple(slice(None) if side == hmm.SILENCE else slice(side, side + 1) for side in (left, right))
        ]
        for state in range(table.shape[3]):
            if len(group := tuple(np.unique(possible[..., state]).tolist())) > 1:
                tying[phone, left, right, state] = groups.setdefault(group, size + len(groups))
    return (
        tying,
        np.array([output for group in groups for output in group], int),
        np.cumsum([0, *map(len, groups)])[:-1],
    )


def hmm_words(head: HMM, phones: Sequence[str], sayings: Sayings, pauses: bool, clock: Clock) -> WordModels:
    tying, members, starts = _open_edges(head.table, [said for options in sayings.values() for said, _ in options])
    stay = head.stay.cpu().double()
    stay = torch.cat([stay, torch.tensor([stay[group].mean() for group in np.split(members, starts)[1:]])])

    def prepared(scores: np.ndarray) -> np.ndarray:
        return np.hstack([scores, np.maximum.reduceat(scores[:, members], starts, 1)]) if len(starts) else scores

    def word(options: Sequence[tuple[Sequence[int], float]], pause: bool) -> Word:
        network, nodes = hmm.Network(), list[int]()
        network.choose(options)
        tokens = [phones[phone] for phone in network.phones]
        if pause:
            network.choose([([hmm.SILENCE], hmm.PAUSE), ([], 1.0)])
        graph = hmm.with_transitions(hmm.expand(network, tying, nodes), stay)
        return Word(graph, np.where(np.array(nodes) < len(tokens), nodes, -1), tokens)

    pause = word([([hmm.SILENCE], hmm.PAUSE)], False).graph if pauses else None
    return WordModels(
        {name: word(options, pauses) for name, options in sayings.items()}, pause, clock, len(head.stay), prepared
    )


def ctc_words(tokens: Sequence[str], sayings: Sayings, clock: Clock) -> WordModels:
    """Each word ends in `|` if the model has it. A closing frame gives the last word one at no cost."""
    separator, words = [tokens.index("|")] if "|" in tokens else [], {}
    for name, options in sayings.items():
        network, nodes = hmm.Network(), list[int]()
        network.choose(options)
        network.choose([(separator, 1.0)])
        graph = ctc_graph(network, nodes)
        if separator:  # It may come again after a blank.
            arc = (graph.sources, len(nodes) - 1), (graph.targets, len(nodes) - 2), (graph.weights, 0)
            sources, targets, weights = (torch.nn.functional.pad(x, (0, 1), value=value) for x, value in arc)
            graph = replace(graph, sources=sources, targets=targets, weights=weights)
        words[name] = Word(graph, np.array(nodes), [tokens[token] for token in network.phones])
    closing = np.where(np.isin(np.arange(len(tokens)), [0, *separator]), 0, -math.inf)[None][: len(separator)]
    return WordModels(
        words, pause_graph([0, *separator]), clock, len(tokens), lambda x: np.concatenate([x, closing], dtype=x.dtype)
    )


def template_words(head: Templates, names: Sequence[str], sayings: Sayings, clock: Clock) -> WordModels:
    words = {}
    for name, options in sayings.items():
        if any(len(tokens) != 1 for tokens, _ in options):
            raise ValueError(f"A template model says only its own words, and the lexicon joins several into {name!r}.")
        graph, spoken = template_graph([c for (token,), _ in options for c in head.columns(token)], head.columns(0)[0])
        words[name] = Word(graph, np.where(spoken, 0, -1), [names[options[0][0][0]]])
    return WordModels(words, pause_graph(head.columns(0)[0]), clock, head.output_dim)
