"""Compiling a JSGF grammar to an `Automaton`. A sentence is as probable as its likeliest derivation."""

import heapq
import logging
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from asrkit.files import StrPath, suggest
from asrkit.text.automaton import Automaton
from asrkit.text.jsgf import Node, parse

log = logging.getLogger(__name__)

MOST_STEPS = 1_000_000  # In expanding the rules, and again in merging the paths that share their first words.
LEAST_SHARE = -15.0  # Nats. Where the words so far fit several derivations, none falls further behind the best.
EMPTY, START, END = -1, 0, 1
Open = tuple[str, int, int, "Open"] | None  # The rules being expanded, innermost first, each with its two states.


class _Expansion:
    """The rules written out as `arcs[source] = [(word or EMPTY, weight, target)]`, from `START` to `END`."""

    def __init__(self, path: StrPath, normalize: Callable[[str], str]) -> None:
        self.rules, public = parse(path)
        self.normalize, self.words, self.places = normalize, dict[str, int](), list[str]()
        self.arcs: list[list[tuple[int, float, int]]] = [[], []]
        self.steps, waiting = 0, list(self.rules.values())
        while waiting:  # Also in rules that nothing uses.
            waiting += (node := waiting.pop()).parts
            if node.kind == "rule":
                self._name(node)
        tasks: list[tuple[Node, int, int, Open]] = [
            (Node("rule", self.rules[name].place, name), self._after(START, -math.log(len(public))), END, None)
            for name in public
        ]
        while tasks:
            tasks += reversed(self._expand(*(task := tasks.pop())))
            if (steps := self.steps + 1) > MOST_STEPS:
                raise ValueError(f"{task[0].place}: the rules expand to more than {MOST_STEPS:,} parts.")
            self.steps = steps

    def _after(self, source: int | None = None, weight: float = 0.0) -> int:
        self.arcs.append([])
        if source is not None:
            self.arcs[source].append((EMPTY, weight, len(self.arcs) - 1))
        return len(self.arcs) - 1

    def _name(self, node: Node) -> str:
        for name in (node.text, node.text.rpartition(".")[2]):
            if name in self.rules or name in ("NULL", "VOID"):
                return name
        raise ValueError(f"{node.place}: <{node.text}> is not defined. {suggest(node.text, self.rules)}")

    def _expand(self, node: Node, source: int, target: int, inside: Open) -> list[tuple[Node, int, int, Open]]:
        if node.kind == "choice":
            parts = (pair for pair in zip(node.parts, node.chances) if pair[1])
            return [(part, self._after(source, math.log(chance)), target, inside) for part, chance in parts]
        if node.kind == "repeat":
            first, last = self._after(source), self._after()
            self.arcs[last] += [(EMPTY, math.log(0.5), first), (EMPTY, math.log(0.5), target)]
            return [(node.parts[0], first, last, inside)]
        if node.kind == "word":
            if not (words := self.normalize(node.text).split()):
                raise ValueError(f"{node.place}: {node.text!r} is not a word that can be said.")
            for index, word in enumerate(words, 1):
                self.places += [node.place] * (word not in self.words)
                following = target if index == len(words) else self._after()
                self.arcs[source].append((self.words.setdefault(word, len(self.words)), 0.0, following))
                source = following
            return []
        if node.parts:
            states = [source, *(self._after() for _ in node.parts[1:]), target]
            return [(part, a, b, inside) for part, a, b in zip(node.parts, states, states[1:])]
        if (name := "NULL" if node.kind == "sequence" else self._name(node)) in ("NULL", "VOID"):
            self.arcs[source] += [(EMPTY, 0.0, target)] * (name == "NULL")
            return []
        outer = inside
        while outer and outer[0] != name:
            outer, self.steps = outer[3], self.steps + 1
        if not outer:
            return [(self.rules[name], first := self._after(source), target, (name, first, target, inside))]
        if outer[2] != target:
            raise ValueError(f"{node.place}: <{name}> nests without bound. A rule may refer to itself only at its end.")
        self.arcs[source].append((EMPTY, 0.0, outer[1]))
        return []


def _merged(expansion: _Expansion, least_share: float) -> Automaton | None:
    """Weighted determinisation. A state is a set of the expansion's states, each with the weight still owed to it."""
    states, waiting = dict[tuple, int]({((START, 0.0),): 0}), [{START: 0.0}]
    arcs, finals, steps = list[tuple[int, int, int, float]](), list[float](), 0
    for source, members in enumerate(waiting):
        heap, reached = sorted((-weight, state) for state, weight in members.items()), dict[int, float]()
        by_word: defaultdict[int, dict[int, float]] = defaultdict(dict)
        while heap:
            cost, state = heapq.heappop(heap)
            if state in reached:
                continue
            reached[state], steps = -cost, steps + len(expansion.arcs[state])
            for word, weight, target in expansion.arcs[state]:
                if word == EMPTY:
                    heapq.heappush(heap, (cost - weight, target))
                else:
                    by_word[word].setdefault(target, -cost)
        if steps > MOST_STEPS:
            return None
        finals.append(reached.get(END, -math.inf))
        for word, targets in sorted(by_word.items()):
            best = max(targets.values())
            owed = {state: max(weight - best, least_share) for state, weight in sorted(targets.items())}
            if (key := tuple((state, round(weight, 6)) for state, weight in owed.items())) not in states:
                states[key] = len(waiting)
                waiting.append(owed)
            arcs.append((source, word, states[key], best))
    table = np.array(arcs).reshape(-1, 4).T
    sources, labels, ends = table[:3].astype(np.int64)
    return Automaton(list(expansion.words), expansion.places, sources, labels, ends, table[3], np.array(finals))


def read_grammar(path: StrPath, normalize: Callable[[str], str] = str) -> Automaton:
    """The sentences of all the public rules. Alternatives without weights, and the two ways past `[ ]`, `*` and `+`,
    are equally likely."""
    expansion = _Expansion(path, normalize)
    if not (automaton := _merged(expansion, LEAST_SHARE)):
        if not (automaton := _merged(expansion, 0.0)):
            raise ValueError(f"{path}: merging the sentences' common starts takes more than {MOST_STEPS:,} steps.")
        log.info(f"{path}: the grammar is so ambiguous that its weights are approximated. Its sentences are exact.")
    if automaton.finals.max() == -np.inf or not len(automaton.labels):
        raise ValueError(f"{path}: the public rules allow no sentence with a word in it.")
    return automaton
