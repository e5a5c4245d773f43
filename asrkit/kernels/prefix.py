"""Graves's best-first search over label prefixes, for one section of an utterance."""

import heapq
from typing import Any

import numpy as np

from asrkit.kernels.jit import kernel


@kernel
def prefix_search(chances: Any, most: int, labels: Any) -> int:
    """Write the likeliest labelling of (T, V) probabilities into `labels`, and return its length.

    The probability of all labellings that start with a prefix bounds each of them, so the search ends when no waiting
    prefix beats the best labelling. It gives up and returns -1 after expanding `most` prefixes.
    """
    frames, size = chances.shape
    # For each expanded prefix, the probability that the first t frames give it and end on a blank, or on a label.
    blank, label = np.empty((most + 1, frames + 1)), np.empty((most + 1, frames + 1))
    parents, tokens, starts = np.empty(most + 1, np.int64), np.empty(most + 1, np.int64), np.empty(size)
    bound = 1.0  # The best path's probability: the best labelling has at least this.
    for t in range(frames):
        bound *= chances[t].max()
    waiting, best, best_chance, used = [(-1.0, 0, 0)], 0, 0.0, 0
    while waiting and -waiting[0][0] > best_chance:
        if used == most or bound < 1e-290:
            return -1
        _, parent, token = heapq.heappop(waiting)
        node, used = used, used + 1
        parents[node], tokens[node], blank[node, 0], label[node, 0] = parent, token, node == 0, 0
        for t in range(frames):
            entering = blank[parent, t] + label[parent, t] * (tokens[parent] != token) if node else 0.0
            blank[node, t + 1] = chances[t, 0] * (blank[node, t] + label[node, t])
            label[node, t + 1] = chances[t, token] * (entering + label[node, t])
        if blank[node, frames] + label[node, frames] > best_chance:
            best, best_chance = node, blank[node, frames] + label[node, frames]
        starts[:], repeated = 0, 0.0
        for t in range(frames):
            repeated += chances[t, token] * blank[node, t]
            for k in range(size):
                starts[k] += chances[t, k] * (blank[node, t] + label[node, t])
        starts[token] = repeated
        for k in range(1, size):
            if starts[k] > max(best_chance, 0.999 * bound):
                heapq.heappush(waiting, (-starts[k], node, k))
    length = 0
    while best:
        labels[length], best, length = tokens[best], parents[best], length + 1
    for index in range(length // 2):
        labels[index], labels[length - 1 - index] = labels[length - 1 - index], labels[index]
    return length
