"""Time-synchronous Viterbi beam search over a lexicon tree, with cross-word triphones and an n-gram of any order.

Nothing is compiled in advance. A token is one phone's HMM at a node of the tree, under one language model state and
one variant: a tied model together with the right neighbours that it is for. Tokens merge only when all of those
agree, so the search is exact but for its beams. Each word that ends adds an arc to the lattice.
"""

from typing import Any, NamedTuple

import numpy as np

from asrkit.kernels.beam import LN10
from asrkit.kernels.graph import with_room
from asrkit.kernels.jit import helper, inline, kernel
from asrkit.kernels.ngram import advance

INSIDE = -1  # The entry of a token whose phone is not the last of its word.
PAUSE = -1  # The language model word of optional silence.
BINS = 64


class Models(NamedTuple):
    """The HMMs.

    Attributes:
        variants: (phones, left, right) the variant for each context.
        choices: (phones, left, right + 1) the different variants for a phone and its left neighbour, then -1.
        outputs, serves: (variants, states) each variant's outputs, and (variants, right) the neighbours it is for.
        stay, leave: (V,) log transition probabilities.
        silence: the phone that stands before and after the utterance.
    """

    variants: np.ndarray
    choices: np.ndarray
    outputs: np.ndarray
    serves: np.ndarray
    stay: np.ndarray
    leave: np.ndarray
    silence: int


# `copy` names the copy of the tree that a token is in.
# `entering` and `origin` are the best score waiting at the first state, and the lattice node where its word began.
# Scores leave out the current word's language score: `ahead` is that, or its estimate, and counts only in pruning.
TOKEN = np.dtype(
    [(name, np.float64) for name in "entering ahead language best".split()]
    + [(name, np.int32) for name in "place variant entry state copy then origin".split()]
)
NODE = np.dtype([("score", np.float64)] + [(name, np.int32) for name in "frame phone variant state".split()])
ARC = np.dtype(
    [("acoustic", np.float64), ("language", np.float64)] + [(n, np.int32) for n in "source target entry".split()],
    align=True,
)


@inline
def _hash(a: int, b: int, c: int, slots: Any) -> int:
    mixed = (np.uint64(a) * np.uint64(0x9E3779B1) + np.uint64(b) * np.uint64(0x85EBCA77) + np.uint64(c)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return np.int64(mixed >> np.uint64(36)) & (len(slots) - 1)


@inline
def _find(pool: Any, stamp: int, place: int, variant: int, entry: int, copy: int) -> int:
    """The slot of a token, or a free one. A slot is in use only if it has this frame's stamp."""
    tokens, _, _, slots = pool
    slot = _hash(place + 31 * entry, variant, copy, slots)
    while slots[slot, 0] == stamp:
        token = tokens[slots[slot, 1]]
        if token.place == place and token.variant == variant and token.entry == entry and token.copy == copy:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@helper
def _offer(pool: Any, stamp: int, count: int, key: Any, path: Any, language: Any) -> int:
    """Let a path enter the token `key`, made if need be. Returns the new number of tokens."""
    tokens, scores, _, slots = pool
    place, variant, entry, _, copy = key
    slot = _find(pool, stamp, place, variant, entry, copy)
    if slots[slot, 0] != stamp:
        if count == len(tokens):
            return count
        slots[slot, 0], slots[slot, 1], token = stamp, count, tokens[count]
        token.place, token.variant, token.entry, token.state, token.copy = key
        token.entering, token.ahead = -np.inf, -np.inf
        for k in range(scores.shape[1]):
            scores[count, k] = -np.inf
        count += 1
    token = tokens[slots[slot, 1]]
    token.ahead, token.language, token.then = max(token.ahead, language[0]), language[1], language[2]
    if path[0] > token.entering:
        token.entering, token.origin = path
    return count


@helper
def _enter(search: Any, pool: Any, frame: Any, count: int, place: int, left: int, state: int, path: Any) -> int:
    """Start the phone at `place` in each of its variants that the coming frame leaves above the floor."""
    lm, tree, models, weight, bonus, by_start = search
    stamp, row, floor, loudest = frame
    phone, needed, copy = tree.letters[place], floor - path[0], path[1] if by_start else state
    for below in range(tree.first[place], tree.first[place + 1]):
        ahead = weight * tree.ahead[below] + bonus
        if ahead + loudest > needed:
            variant = np.int64(models.variants[phone, left, tree.letters[below]])
            if ahead + row[models.outputs[variant, 0]] > needed:
                count = _offer(pool, stamp, count, (place, variant, INSIDE, state, copy), path, (ahead, 0.0, 0))
    for entry in range(tree.first_entry[place], tree.first_entry[place + 1]):
        language, then, ahead = 0.0, state, tree.priors[entry]
        if tree.lm_words[entry] != PAUSE:
            language, then = advance(lm, state, np.int64(tree.lm_words[entry]))
            language = LN10 * language + tree.lm_offsets[entry]
            ahead += weight * language + bonus
        for variant in models.choices[phone, left]:
            if variant < 0 or ahead + loudest <= needed:
                break
            if ahead + row[models.outputs[variant, 0]] > needed:
                key = (place, np.int64(variant), entry, state, copy)
                count = _offer(pool, stamp, count, key, path, (ahead, language, then))
    return count


@helper
def _start_words(search: Any, pool: Any, frame: Any, count: int, nodes: Any, first: int, end: int) -> int:
    tree, models = search[1], search[2]
    for index in range(first, end):
        node = nodes[index]
        for place in range(tree.first[0], tree.first[1]):
            if node.variant < 0 or models.serves[node.variant, tree.letters[place]]:
                path = (node.score, index)
                count = _enter(search, pool, frame, count, place, np.int64(node.phone), np.int64(node.state), path)
    return count


@helper
def _emit(models: Models, pool: Any, count: int, row: Any, coming: Any) -> tuple[float, float]:
    """Move every token on by a frame. Returns the best score, and one that the coming frame is sure to reach."""
    tokens, scores, origins, _ = pool
    best, sure = -np.inf, -np.inf
    for i in range(count):
        token = tokens[i]
        arriving, origin, token.entering, token.best = token.entering, token.origin, -np.inf, -np.inf
        for k in range(scores.shape[1]):
            output, old, old_origin = models.outputs[token.variant, k], scores[i, k], origins[i, k]
            if arriving > old + models.stay[output]:
                scores[i, k], origins[i, k] = arriving + row[output], origin
            else:
                scores[i, k] = old + models.stay[output] + row[output]
            token.best = max(token.best, scores[i, k] + token.ahead)
            sure = max(sure, scores[i, k] + token.ahead + models.stay[output] + coming[output])
            arriving, origin = old + models.leave[output], old_origin
        best = max(best, token.best)
    return best, sure


@helper
def _prune(pool: Any, stamp: int, count: int, best: float, beam: float, most: int, bins: Any) -> tuple[int, float]:
    """Keep the tokens within the beam, narrowed if that leaves more than `most`. Returns their number and the beam."""
    tokens, scores, origins, slots = pool
    if count > most:
        for index in range(BINS):
            bins[index] = 0
        for i in range(count):
            if tokens[i].best > best - beam:
                bins[min(BINS - 1, int((best - tokens[i].best) / beam * BINS))] += 1
        index, total = 0, 0
        while index < BINS and total < most:
            index, total = index + 1, total + bins[index]
        beam *= index / BINS
    kept = 0
    for i in range(count):
        if tokens[i].best > best - beam:
            tokens[kept], token = tokens[i], tokens[i]
            for k in range(scores.shape[1]):
                scores[kept, k], origins[kept, k] = scores[i, k], origins[i, k]
            slot = _find(pool, stamp, token.place, token.variant, token.entry, token.copy)
            slots[slot, 0], slots[slot, 1] = stamp, kept
            kept += 1
    return kept, beam


@helper
def _leave(search: Any, pool: Any, frame: Any, count: int, floor: float, lattice: Any, sizes: Any) -> Any:
    """Send on the paths that leave a phone: down the tree, or into the lattice. Returns the three new sizes."""
    tree, models = search[1], search[2]
    tokens, scores, origins, _ = pool
    nodes, arcs, ends = lattice
    (node_count, arc_count), stamp, last = sizes, frame[0], scores.shape[1] - 1
    for i in range(count):
        token = tokens[i]
        score, origin = scores[i, last] + models.leave[models.outputs[token.variant, last]], np.int64(origins[i, last])
        if not score + token.ahead > floor:
            continue
        phone = np.int64(tree.letters[token.place])
        if token.entry == INSIDE:
            for below in range(tree.first[token.place], tree.first[token.place + 1]):
                if models.serves[token.variant, tree.letters[below]]:
                    count = _enter(search, pool, frame, count, below, phone, np.int64(token.state), (score, origin))
            continue
        slot = _hash(0, token.variant, token.then, ends)
        while ends[slot, 0] == stamp and (
            nodes[ends[slot, 1]].variant != token.variant or nodes[ends[slot, 1]].state != token.then
        ):
            slot = (slot + 1) & (len(ends) - 1)
        if ends[slot, 0] != stamp:
            ends[slot, 0], ends[slot, 1], node = stamp, node_count, nodes[node_count]
            node.score, node.frame, node.phone, node.variant, node.state = (
                -np.inf,
                stamp - 1,
                phone,
                token.variant,
                token.then,
            )
            node_count += 1
        arc, node = arcs[arc_count], nodes[ends[slot, 1]]
        arc.source, arc.target, arc.entry, arc.language = origin, ends[slot, 1], token.entry, token.language
        arc.acoustic = score - nodes[origin].score + tree.priors[token.entry]
        node.score, arc_count = max(node.score, score + token.ahead), arc_count + 1
    return _start_words(search, pool, frame, count, nodes, sizes[0], node_count), node_count, arc_count


@kernel
def viterbi_search(scores: Any, search: Any, start: int, end: int, beam: float, most: int) -> tuple[Any, Any, Any]:
    """Search (T, V) log likelihoods, T at least 1, keeping about `most` tokens within `beam` nats of the best.

    Args:
        search: a `Table`, a `Tree` of phones, `Models`, the language model's weight, the bonus for a word, and
            whether the tree has a copy for each lattice node instead of each state. That loses no word's start.
        start, end: the language model's first state, and its word `</s>`.

    Returns:
        The lattice's nodes, its arcs in order of their ends, and each node's log probability of `</s>`. That is minus
        infinity where the node's phone cannot come before silence.
    """
    lm, models = search[0], search[2]
    room, states = 16 * most, models.outputs.shape[1]
    size = 1 << int(np.log2(4 * room))
    slots, ends, bins = np.zeros((size, 2), np.int32), np.zeros((size, 2), np.int32), np.empty(BINS, np.int64)
    pool = np.empty(room, TOKEN), np.empty((room, states)), np.empty((room, states), np.int32), slots
    nodes, arcs, node_count, arc_count = np.zeros(1024, NODE), np.empty(1024, ARC), 1, 0
    nodes[0].phone, nodes[0].variant, nodes[0].state = models.silence, -1, start
    count = _start_words(search, pool, (1, scores[0], -np.inf, 0.0), 0, nodes, 0, 1)
    for t in range(len(scores)):
        coming = scores[min(t + 1, len(scores) - 1)]
        best, sure = _emit(models, pool, count, scores[t], coming)
        count, width = _prune(pool, t + 2, count, best, beam, most, bins)
        nodes, arcs = with_room(nodes, node_count, count), with_room(arcs, arc_count, count)
        frame, sizes = (t + 2, coming, sure - width, np.float64(coming.max())), (node_count, arc_count)
        floor = best - width if t + 1 < len(scores) else -np.inf
        count, node_count, arc_count = _leave(search, pool, frame, count, floor, (nodes, arcs, ends), sizes)
    finals = np.full(node_count, -np.inf)
    for index in range(node_count):
        if index == 0 or models.serves[nodes[index].variant, models.silence]:
            finals[index] = LN10 * advance(lm, np.int64(nodes[index].state), end)[0]
    return nodes[:node_count], arcs[:arc_count], finals
