"""The words and sentences that a search may give: from a grammar, or from a lexicon and a language model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asrkit.decoding import vocabulary
from asrkit.kernels.beam import LN10
from asrkit.kernels.ngram import successors
from asrkit.text.arpa import MARKERS, empty_table
from asrkit.text.automaton import Automaton
from asrkit.text.lexicon import Lexicon
from asrkit.text.ngram import NgramLM

MOST_PAIRS = 5_000_000  # Histories times words, for which a bound by the last word is worth finding.


@dataclass
class WordScores:
    """An n-gram model's natural-log scores for a list of words, with `</s>` after them."""

    lm: NgramLM
    words: Sequence[str]

    def __post_init__(self) -> None:
        lm, ids = self.lm, vocabulary.lm_words(self.lm, vocabulary.case_of(self.words))
        self.start, self._ids = lm.start_state, np.array([*(ids.get(word, lm.unknown) for word in self.words), lm.end])
        unknown = vocabulary.unknown_score(lm) - LN10 * float(lm.table.log_probs[lm.unknown + 1])
        self._offsets = np.where(self._ids == lm.unknown, unknown, 0)

    def after(self, state: int) -> tuple[np.ndarray, np.ndarray]:
        """Each word's score in a state of the model, and the state that it leads to."""
        scores, states = successors(self.lm.table, state, self._ids)
        return LN10 * scores + self._offsets, states

    def sentence(self, words: Sequence[int]) -> float:
        ids = self._ids[list(words)]
        return LN10 * self.lm.score([self.lm.words[index] for index in ids]) + float(self._offsets[list(words)].sum())

    def unigrams(self) -> Automaton:
        scores = self.after(0)[0]
        return Automaton.loop(self.words, scores[:-1], scores[-1])

    def bound(self) -> Automaton:
        """Weights that no history exceeds: for each word before, or for a large model whatever came before."""
        table, size = self.lm.table, len(self.words)
        if self.lm.order == 1:
            return self.unigrams()
        histories = np.flatnonzero((np.diff(table.first) > 0) | (table.backoffs != 0))
        if len(histories) * size > MOST_PAIRS or size > 500:
            best = np.full(len(self.lm.words), -np.inf)
            np.maximum.at(best, table.words[1:], table.log_probs[1:])
            scores = LN10 * (best[self._ids] + (self.lm.order - 1) * table.backoffs.max(initial=0)) + self._offsets
            return Automaton.loop(self.words, scores[:-1], scores[-1])
        rows, states = map(np.stack, zip(*map(self.after, histories.tolist())))
        after = [rows[np.searchsorted(histories, np.unique(column))].max(0) for column in states.T[:-1]]
        scores = np.stack([self.after(self.start)[0], *after])
        return Automaton.of(self.words, scores[:, :-1], np.tile(np.arange(1, size + 1), (size + 1, 1)), scores[:, -1])


def as_lm(automaton: Automaton) -> NgramLM:
    """An automaton in an n-gram model's layout, so that the Viterbi search follows it as it is.

    Each state is a history that never backs off. Each arc is an n-gram whose suffix is the state that it leads to.
    """
    words, states = [*automaton.words, *MARKERS], np.arange(len(automaton.finals))
    sources = np.concatenate([automaton.sources, states])
    labels = np.concatenate([automaton.labels, np.full(len(states), words.index("</s>"))])
    order, first_state = np.lexsort((labels, sources)), 1 + len(words)
    first_arc = first_state + len(states)
    table = empty_table(first_arc + len(order))
    table.first[: first_arc + 1] = first_arc + np.searchsorted(sources[order], np.arange(-first_state, len(states) + 1))
    table.backoffs[first_state:first_arc], table.words[first_arc:] = -np.inf, labels[order]
    table.log_probs[first_arc:] = np.concatenate([automaton.weights, automaton.finals])[order] / LN10
    table.suffix[first_arc:] = first_state + np.concatenate([automaton.targets, states])[order]
    table.log_probs[1:first_state] = -49  # The search's look-ahead takes each word's best weight for its unigram.
    np.maximum.at(table.log_probs, 1 + automaton.labels, automaton.weights / LN10)
    lm = NgramLM(words, table, "the grammar")
    lm.start_state = first_state
    return lm


def grammar_lexicon(grammar: Automaton, lexicon: Lexicon, hint: str) -> Lexicon:
    """The pronunciations of just the grammar's words, in its order."""
    for word, place in zip(grammar.words, grammar.places):
        if word not in lexicon:
            raise ValueError(f"{place}: the model cannot say {word!r}. {hint}")
    return Lexicon(((word, said, p) for word in grammar.words for said, p in lexicon[word].items()), lexicon.name)
