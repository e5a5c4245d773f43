"""Queries on a back-off n-gram model held as a trie in flat arrays."""

from typing import Any, NamedTuple

import numpy as np

from asrkit.kernels.jit import helper, inline, kernel


class Table(NamedTuple):
    """One node for each n-gram, in order of length and then of words: 20 bytes each.

    Node 0 is the empty history, and node `w + 1` is the unigram of word `w`. A node also serves as a search state.

    Attributes:
        words: the n-gram's last word.
        log_probs, backoffs: in log10.
        first: node `n` has the children `first[n]` to `first[n + 1] - 1`.
        suffix: the node of the longest n-gram that this one ends with.
    """

    words: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray
    first: np.ndarray
    suffix: np.ndarray


@inline
def child(first: Any, labels: Any, node: int, label: int) -> int:
    """A node's child in any trie with this layout, or 0 if it has none with that label."""
    low, count = np.int64(first[node]), first[node + 1] - first[node]
    if count == 0:
        return 0
    while count > 1:
        half = count >> 1
        low = low + half if labels[np.uint64(low + half)] <= label else low
        count -= half
    return low if labels[low] == label else 0


@helper
def _longest(table: Table, history: int, word: int) -> tuple[float, int]:
    """The log10 probability of a word, and the node of the n-gram that supplied it."""
    total, state = 0.0, np.int64(history)
    while state:
        node = child(table.first, table.words, state, word)
        if node:
            return total + table.log_probs[node], node
        total += table.backoffs[state]
        state = table.suffix[state]
    return total + table.log_probs[word + 1], word + 1


@helper
def advance(table: Table, state: int, word: int) -> tuple[float, int]:
    """The log10 probability of a word, and the shortest history after it that gives the same future."""
    total, node = _longest(table, state, word)
    while node and table.first[node] == table.first[node + 1] and table.backoffs[node] == 0:
        node = table.suffix[node]
    return total, node


@kernel
def score_words(table: Table, words: Any, start: int, restart: int, scores: Any) -> None:
    """Score each word in turn from the state `start`, going back to that state after the word `restart`."""
    state = start
    for index in range(len(words)):
        scores[index], state = advance(table, state, words[index])
        state = start if words[index] == restart else state


@kernel
def successors(table: Table, state: int, words: Any) -> tuple[Any, Any]:
    """The score of each of these words in one state, and the state after it."""
    scores, states = np.empty(len(words)), np.empty(len(words), np.int64)
    for index in range(len(words)):
        scores[index], states[index] = advance(table, state, words[index])
    return scores, states


@kernel
def find_histories(table: Table, grams: Any, nodes: Any) -> None:
    """The node of all but the last word of each row of (N, order) `grams`, or 0 where the model has no such n-gram."""
    for row in range(len(grams)):
        node = np.int64(grams[row, 0] + 1)
        for position in range(1, grams.shape[1] - 1):
            node = child(table.first, table.words, node, grams[row, position]) if node else 0
        nodes[row] = node


@kernel
def link_suffixes(table: Table, start: int, parents: Any) -> None:
    """Link the nodes from `start` on. One that only stands for a missing history gets its backed-off probability."""
    for index in range(len(parents)):
        node, parent = start + index, parents[index]
        lower, table.suffix[node] = _longest(table, np.int64(table.suffix[parent]), table.words[node])
        if np.isnan(table.log_probs[node]):
            table.log_probs[node] = table.backoffs[parent] + lower
