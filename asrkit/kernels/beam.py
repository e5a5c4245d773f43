"""CTC prefix beam search (Hannun and others, 2014), with an optional n-gram model and lexicon tree.

Probabilities are plain float64 numbers, rescaled at each frame, so merging prefixes needs no logarithm. The language
model enters as a factor, the gain, on the step that makes a prefix from its parent.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from asrkit.kernels.jit import helper, inline, kernel
from asrkit.kernels.ngram import Table, advance, child

NEVER, MUST, MAY = range(3)  # Whether a token ends the word before it.
NO_WORD, UNKNOWN_WORD = -1, -2
OFF_TREE = -1
LN10 = math.log(10)


class Tree(NamedTuple):
    """The spellings or pronunciations of the words as a trie, in the layout of `Table`. Scores are natural logs.

    Attributes:
        ahead: the best unigram score of any word at or below a node.
        first_entry: node `n` ends the entries `first_entry[n]` to `first_entry[n + 1] - 1`.
        lm_words, lm_offsets: each entry's word in the language model, and what to add to that word's score.
        priors: the log probability of each entry's pronunciation.
    """

    first: np.ndarray
    letters: np.ndarray
    ahead: np.ndarray
    first_entry: np.ndarray
    lm_words: np.ndarray
    lm_offsets: np.ndarray
    priors: np.ndarray


class Rules(NamedTuple):
    """What the tokens mean.

    Attributes:
        edges: `NEVER`, `MUST` or `MAY` for each token.
        first_letter, letters: token `c` spells `letters[first_letter[c]:first_letter[c + 1]]`.
        lm_words: each token's word in a model over tokens. It is empty if the model is over words.
        tracks_words, closed: whether the tree is followed at all, and whether a prefix may leave it.
        end, unknown: the language model's `</s>` and `<unk>`.
        unknown_offset, unknown_ahead: for a word outside the model, as in `Tree`.
        letter_score: what each letter outside the tree adds.
    """

    edges: np.ndarray
    first_letter: np.ndarray
    letters: np.ndarray
    lm_words: np.ndarray
    tracks_words: bool
    closed: bool
    start_state: int
    end: int
    unknown: int
    unknown_offset: float
    unknown_ahead: float
    letter_score: float


# A prefix is its parent, a token, and the entry of the word that ended just before that token. `slot` is its place in
# the beam or -1, and `asked`, `answer` and `then` remember its last question to the language model.
PREFIX = np.dtype(
    [(name, np.int32) for name in "parent token entry state place child sibling slot asked then".split()]
    + [("gain", np.float64), ("answer", np.float64)]
)
# A prefix in the beam. One that is new in this frame has no `node` yet, and is described by the other integers.
CANDIDATE = np.dtype(
    [(name, np.float64) for name in ["total", "blank", "label", "gain"]]
    + [(name, np.int32) for name in ["node", "parent", "token", "entry", "state", "place"]]
)


@inline
def _ahead(tree: Tree, rules: Rules, place: int) -> float:
    return rules.unknown_ahead if place == OFF_TREE else tree.ahead[place]


@inline
def _ask(lm: Table, prefix: Any, word: int) -> tuple[float, int]:
    if prefix.asked != word:
        prefix.answer, prefix.then = advance(lm, np.int64(prefix.state), np.int64(word))
        prefix.asked = word
    return LN10 * prefix.answer, prefix.then


@inline
def _entries(tree: Tree, rules: Rules, place: int) -> tuple[int, int]:
    """The range of entries by which a word may end here. It may be empty, or hold one of the two special ones."""
    if place == 0:
        return NO_WORD, NO_WORD + 1
    if place != OFF_TREE and tree.first_entry[place] < tree.first_entry[place + 1]:
        return tree.first_entry[place], tree.first_entry[place + 1]
    return UNKNOWN_WORD, UNKNOWN_WORD + (not rules.closed)


@helper
def _end_word(lm: Table, tree: Tree, rules: Rules, prefix: Any, entry: int, weight: float, bonus: float) -> Any:
    """The log gain of ending the prefix's word as `entry`, which gives back the look-ahead, and the state after it."""
    if entry == NO_WORD:
        return 0.0, prefix.state
    if len(rules.lm_words):
        return (tree.priors[entry] if entry >= 0 else 0.0), prefix.state
    score, state = _ask(lm, prefix, tree.lm_words[entry] if entry >= 0 else rules.unknown)
    score += tree.lm_offsets[entry] if entry >= 0 else rules.unknown_offset
    if entry == UNKNOWN_WORD and prefix.place != OFF_TREE:
        score += rules.letter_score
    return weight * (score - _ahead(tree, rules, prefix.place)) + bonus + (
        tree.priors[entry] if entry >= 0 else 0.0
    ), state


@inline
def _spell(tree: Tree, rules: Rules, place: int, token: int) -> tuple[float, int]:
    """The change in look-ahead from a token's letters, and where they lead."""
    change = -_ahead(tree, rules, place)
    for index in range(rules.first_letter[token], rules.first_letter[token + 1]):
        place = (child(tree.first, tree.letters, place, rules.letters[index]) if place != OFF_TREE else 0) or OFF_TREE
        change += rules.letter_score * (place == OFF_TREE)
    return change + _ahead(tree, rules, place), place


@inline
def _known(prefixes: Any, parent: int, token: int, entry: int) -> int:
    """The node of a prefix that has been in the beam before, or 0."""
    node = prefixes[parent].child
    while node and (prefixes[node].token != token or prefixes[node].entry != entry):
        node = prefixes[node].sibling
    return node


@inline
def _rank(ranked: Any, totals: Any, count: int, index: int, total: float) -> None:
    """Insert into the first `count` places, which are in falling order."""
    while count and totals[count - 1] < total:
        ranked[count], totals[count] = ranked[count - 1], totals[count - 1]
        count -= 1
    ranked[count], totals[count] = index, total


@helper
def _extend(
    language: Any, prefixes: Any, old: Any, token: int, chance: float, floor: float, new: Any, ranking: Any, count: int
) -> tuple[int, float]:
    """Add `token` to each prefix of the old beam, and put those that beat `floor` into the new one."""
    lm, tree, rules, weight, bonus, slack = language
    ranked, totals = ranking
    edge, over_tokens = rules.edges[token], len(rules.lm_words) > 0
    most = slack if edge != NEVER or over_tokens else 1.0
    for j in range(len(old)):
        if old[j].total * chance * most <= floor:
            break
        prefix = prefixes[old[j].node]
        mass = chance * (old[j].blank if prefix.token == token else old[j].total)
        low, high = _entries(tree, rules, prefix.place) if edge != NEVER else (NO_WORD, NO_WORD + 1)
        for option in range(low, high + (edge == MAY and prefix.place != 0)):
            entry = option if option < high else NO_WORD
            node = _known(prefixes, old[j].node, token, entry)
            if node and prefixes[node].slot >= 0:
                continue  # It is in the beam, and has had this mass already.
            gain, state, place = 1.0, prefix.state, prefix.place
            if rules.tracks_words or over_tokens:
                score = 0.0
                if rules.tracks_words:
                    score, place = _spell(tree, rules, place if entry == NO_WORD else 0, token)
                    if place == OFF_TREE and rules.closed:
                        continue
                    ended, state = _end_word(lm, tree, rules, prefix, entry, weight, bonus)
                    score = weight * score + ended
                if over_tokens:
                    asked, state = _ask(lm, prefix, rules.lm_words[token])
                    score += weight * asked + bonus
                gain = math.exp(min(score, 200.0))
            if mass * gain <= floor:
                continue
            if count < len(new):
                index, count = count, count + 1
            else:
                index = ranked[count - 1]
            made = new[index]
            made.total, made.blank, made.label, made.gain = mass * gain, 0.0, mass * gain, gain
            made.node, made.parent, made.token, made.entry = node or -1, old[j].node, token, entry
            made.state, made.place = state, place
            _rank(ranked, totals, count - 1, index, made.total)
            floor = max(floor, totals[count - 1] if count == len(new) else 0.0)
    return count, floor


@inline
def _record(prefix: Any, parent: int, token: int, entry: int, state: int, place: int, gain: float) -> None:
    prefix.parent, prefix.token, prefix.entry, prefix.state, prefix.place = parent, token, entry, state, place
    prefix.gain, prefix.child, prefix.sibling, prefix.slot, prefix.asked = gain, 0, 0, -1, -1


@helper
def _frames(scores: Any, language: Any, margin: float, prefixes: Any, beams: Any, ranking: Any, memo: Any) -> Any:
    """Run over the frames. Returns the size of the last beam, which is in `beams[0]`, and the log of its scale."""
    beam, new, (ranked, totals), slack = beams[0], beams[1], ranking, language[5]
    _record(prefixes[0], 0, 0, NO_WORD, language[2].start_state, 0, 0.0)
    beam[0].node, beam[0].total, beam[0].blank, beam[0].label, prefixes[0].slot = 0, 1.0, 1.0, 0.0, 0
    size, used, log_scale = 1, 1, 0.0
    for t in range(len(scores)):
        row, top = scores[t], 0
        for token in range(len(row)):
            top = token if row[token] > row[top] else top
        peak = np.float64(row[top])
        blank = math.exp(row[0] - peak)
        for i in range(size):  # Each prefix stays as it is, and takes what its parent sends if that is in the beam.
            prefix = prefixes[beam[i].node]
            if memo[prefix.token, 0] != t:
                memo[prefix.token, 0], memo[prefix.token, 1] = t, math.exp(row[prefix.token] - peak)
            label, parent = beam[i].label, prefixes[prefix.parent]
            if parent.slot >= 0:
                label += prefix.gain * (
                    beam[parent.slot].blank if parent.token == prefix.token else beam[parent.slot].total
                )
            new[i].node, new[i].blank, new[i].label = beam[i].node, beam[i].total * blank, label * memo[prefix.token, 1]
            new[i].total = new[i].blank + new[i].label
            _rank(ranked, totals, i, i, new[i].total)
        count, floor = size, max(totals[0] * margin, totals[size - 1] if size == len(new) else 0.0)
        if top:  # The likeliest token goes first, since it raises the floor the most.
            count, floor = _extend(language, prefixes, beam[:size], top, 1.0, floor, new, ranking, count)
            floor = max(floor, totals[0] * margin)
        least = peak + math.log(floor / slack) if floor > 0 else -np.inf
        for token in range(1, len(row)):
            if row[token] > least and token != top:
                chance = math.exp(row[token] - peak)
                count, floor = _extend(language, prefixes, beam[:size], token, chance, floor, new, ranking, count)
        if not totals[0] > 1e-300:  # Nothing that is allowed explains this frame.
            log_scale = -np.inf
            continue
        for i in range(size):
            prefixes[beam[i].node].slot = -1
        size, scale = 0, 1 / totals[0]
        while size < count and totals[size] > totals[0] * margin:
            kept, into = new[ranked[size]], beam[size]
            if kept.node < 0:
                _record(prefixes[used], kept.parent, kept.token, kept.entry, kept.state, kept.place, kept.gain)
                prefixes[used].sibling, prefixes[kept.parent].child = prefixes[kept.parent].child, used
                kept.node, used = used, used + 1
            into.node, into.total, into.blank, into.label = (
                kept.node,
                kept.total * scale,
                kept.blank * scale,
                kept.label * scale,
            )
            prefixes[kept.node].slot = size
            size += 1
        log_scale += peak + math.log(totals[0])
    return size, log_scale


@kernel
def beam_search(scores: Any, language: Any, width: int, margin: float) -> tuple[Any, Any, Any, Any]:
    """Search (T, V) natural-log scores, dropping prefixes below `margin` times the best.

    Args:
        language: a `Table`, a `Tree`, `Rules`, the model's weight, the bonus, and a bound on any gain.

    Returns:
        For each prefix of the last beam its score, whether it ends on a whole word, its length, and a (2, T + 1) row
        that ends with its tokens, and the entries that end before each token and after the last.
    """
    lm, tree, rules, weight, bonus, _ = language
    prefixes, beams = np.empty(len(scores) * width + 1, PREFIX), np.empty((2, width), CANDIDATE)
    ranking, memo = (np.empty(width, np.int32), np.empty(width)), np.full((scores.shape[1], 2), -1.0)
    size, log_scale = _frames(scores, language, margin, prefixes, beams, ranking, memo)
    totals, whole, lengths = np.empty(size), np.empty(size, np.bool_), np.zeros(size, np.int64)
    paths = np.empty((size, 2, len(scores) + 1), np.int32)
    for i in range(size):
        node = beams[0, i].node
        low, high = _entries(tree, rules, prefixes[node].place)
        best, last, whole[i] = -np.inf, NO_WORD, low < high
        for entry in range(low, high):
            score, state = _end_word(lm, tree, rules, prefixes[node], entry, weight, bonus)
            score += weight * LN10 * advance(lm, np.int64(state), rules.end)[0]
            best, last = (score, entry) if score > best else (best, last)
        totals[i] = log_scale + math.log(beams[0, i].total) + (best if whole[i] else 0.0)
        at = len(scores)
        paths[i, 1, at] = last
        while node:
            at -= 1
            paths[i, 0, at], paths[i, 1, at], node = prefixes[node].token, prefixes[node].entry, prefixes[node].parent
        lengths[i] = len(scores) - at
    return totals, whole, lengths, paths
