"""Transcripts as graphs of HMM states: words to a network of phones, and phones to states in their context."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from asrkit.graphs.graph import Graph
from asrkit.records import Utterance
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon

GARBAGE, SILENCE = 0, 1  # An HMM's first two phones.
GARBAGE_NAME, SILENCE_NAME = "<unk>", "<sil>"  # A corpus that labels its silences gives the second its own name.
PAUSE = 0.5  # The probability of silence between two words, and before and after them.
EDGE = -1  # The entry or the exit.


@dataclass
class Network:
    """Phones with weighted links. It grows at its end, one choice after another."""

    phones: list[int] = field(default_factory=list)
    links: list[tuple[int, int, float]] = field(default_factory=list)
    ends: dict[int, float] = field(default_factory=lambda: {EDGE: 0.0})
    shortest: int = 0

    def choose(self, options: Sequence[tuple[Sequence[int], float]]) -> None:
        """Append one of these phone sequences, each with its probability. An empty one makes the choice optional."""
        ends: dict[int, float] = {}
        for phones, chance in options:
            last = {node: weight + math.log(chance) for node, weight in self.ends.items()}
            for phone in phones:
                self.links += [(node, len(self.phones), weight) for node, weight in last.items()]
                last = {len(self.phones): 0.0}
                self.phones.append(phone)
            ends |= last
        self.ends = ends
        self.shortest += min(len(phones) for phones, _ in options)


def word_network(words: Sequence[str], language: Language) -> Network:
    """Every pronunciation of each word, with optional silence. The garbage model stands for a word that has none."""
    ids, lexicon = language.tokenizer.ids, language.lexicon or Lexicon([])
    choices = [
        [([ids[phone] for phone in said], chance) for said, chance in lexicon[word].items() if ids.keys() >= set(said)]
        if word in lexicon
        else []
        for word in words
    ]
    return _network([options or [([GARBAGE], 1.0)] for options in choices], pauses=True)


def phone_network(phones: Sequence[str], language: Language) -> Network:
    """The phones as they stand, with optional silence only if the labels never mark it."""
    ids = language.tokenizer.ids
    return _network([[([ids.get(phone, GARBAGE)], 1.0)] for phone in phones], pauses=SILENCE_NAME in ids)


def transcript_network(utterance: Utterance, language: Language) -> Network:
    if utterance.phones:
        return phone_network(language.phones(utterance), language)
    return word_network(language.normalizer(utterance.text).split(), language)


def _network(choices: list[list[tuple[list[int], float]]], pauses: bool) -> Network:
    network, pause = Network(), [([SILENCE], PAUSE), ([], 1 - PAUSE)]
    for options in choices or [[([SILENCE], 1.0)]]:
        if pauses:
            network.choose(pause)
        network.choose(options)
    if pauses:
        network.choose(pause)
    return network


def monophones(num_phones: int, states: int) -> np.ndarray:
    """The tying table that ignores context."""
    return np.arange(num_phones * states, dtype=np.int16).reshape(num_phones, 1, 1, states)


def expand(network: Network, tying: np.ndarray, nodes: list[int] | None = None) -> Graph:
    """Give each phone left-to-right states, with a copy for each context that ties them differently.

    The arcs do not yet have the states' own transition probabilities: see `with_transitions`.

    Args:
        tying: (phones, left, right, states) the output of each state. Without context the middle sizes are 1.
            The edges of an utterance count as silence.
        nodes: gains, for each state, its phone's place in the network.
    """
    states, phones = tying.shape[3], [*network.phones, SILENCE]
    context = phones if tying.shape[1] > 1 else [0] * len(phones)
    links = [*network.links, *((node, EDGE, weight) for node, weight in network.ends.items())]
    lefts, rights = defaultdict(set), defaultdict(set)
    for source, target, _ in links:
        lefts[target].add(context[source])
        rights[source].add(context[target])
    outputs: list[int] = []
    entries, exits = defaultdict(list), defaultdict(list)  # By node and neighbour, the copies' first and last states.
    for node, phone in enumerate(network.phones):
        after, alike = sorted(rights[node]), defaultdict(list)
        for left in sorted(lefts[node]):
            alike[tuple(tuple(tying[phone, left, right].tolist()) for right in after)].append(left)
        for models, before in alike.items():
            for model in dict.fromkeys(models):
                for left in before:
                    entries[node, left].append(len(outputs))
                outputs += model
                if nodes is not None:
                    nodes += [node] * states
                for right in (right for right, other in zip(after, models) if other == model):
                    exits[node, right].append(len(outputs) - 1)
    arcs = [(s, s + step, 0.0) for s in range(len(outputs)) for step in range(1 + ((s + 1) % states > 0))]
    initial, final = dict[int, float](), dict[int, float]()
    for source, target, weight in links:
        leaving, entering = exits[source, context[target]], entries[target, context[source]]
        initial |= dict.fromkeys(entering * (source == EDGE), weight)
        final |= dict.fromkeys(leaving * (target == EDGE), weight)
        arcs += [(a, b, weight) for a in leaving for b in entering]
    return Graph.of(outputs, arcs, initial, final)


def with_transitions(graph: Graph, stay: Tensor) -> Graph:
    """Add to each arc the log probability of staying in or leaving its source, from (V,) `stay` probabilities."""
    staying, leaving = stay.log()[graph.outputs], (-stay).log1p()[graph.outputs]
    added = torch.where(
        graph.sources == graph.targets, staying.gather(1, graph.sources), leaving.gather(1, graph.sources)
    )
    return replace(graph, weights=graph.weights + added, final=graph.final + leaving)


def state_phones(tying: np.ndarray) -> np.ndarray:
    """(V,) the phone of each output."""
    phones = np.zeros(int(tying.max()) + 1, np.int64)
    phones[tying] = np.arange(len(tying))[:, None, None, None]
    return phones


def contexts(path: np.ndarray, phones: np.ndarray, states: int) -> np.ndarray:
    """(T, 4) the phone, left phone, right phone and state number of each frame of a path through `expand`'s graph.

    Args:
        phones: (T,) the phone of each frame.
    """
    copies, numbers = np.divmod(path, states)
    begins = np.diff(copies, prepend=-1) != 0
    phones, places = np.array([SILENCE, *phones[begins], SILENCE]), begins.cumsum()
    return np.stack([phones[places], phones[places - 1], phones[places + 1], numbers], 1)
