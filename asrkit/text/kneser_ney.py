"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998)."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np

from asrkit.kernels.ngram import Table
from asrkit.text.arpa import MARKERS, MOST_ORDERS, add_level, empty_table

log = logging.getLogger(__name__)

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_START, _END = 0, 1


@dataclass
class _Level:
    """The n-grams of one order. `parents` and `suffixes` index the order below."""

    parents: np.ndarray
    words: np.ndarray
    suffixes: np.ndarray
    counts: np.ndarray
    opens: np.ndarray  # Whether it begins with <s>.


def estimate(sentences: Iterable[Sequence[str]], order: int, vocabulary: Iterable[str]) -> tuple[list[str], Table]:
    if not 1 <= order <= MOST_ORDERS:
        raise ValueError(f"The order must be from 1 to {MOST_ORDERS}, not {order}.")
    ids = defaultdict(count(len(MARKERS)).__next__, zip(MARKERS, count()))
    text = array("q")
    for sentence in sentences:
        if words := [word for word in map(ids.__getitem__, sentence) if word > _END]:
            text.extend([_START, *words, _END])
    if not text:
        raise ValueError("There is no text to estimate a language model from.")
    for word in vocabulary:
        ids[word]
    levels = _count(np.array(text), len(ids), order)
    for level, above in pairwise(levels):  # Below the top, count the different words that come before.
        level.counts = np.where(level.opens, level.counts, np.bincount(above.suffixes, minlength=len(level.words)))
    levels[0].counts[_START] = 0

    table = empty_table(1 + sum(len(level.words) for level in levels))
    previous, start, lower, guessed = 0, 1, np.array([1 / (len(ids) - 1)]), list[str]()
    for n, level in enumerate(levels, 1):
        if (discounts := _discounts(level.counts)) is None:
            discounts, guessed = FALLBACK_DISCOUNTS, [*guessed, str(n)]
        taken = np.array([0, *discounts])[np.minimum(level.counts, 3)]
        totals, freed = (np.bincount(level.parents, amounts, len(lower)) for amounts in (level.counts, taken))
        backoffs = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (level.counts - taken) / totals[level.parents] + backoffs[level.parents] * lower[level.suffixes]
        table.backoffs[previous:start] = np.log10(backoffs) * (n > 1)
        add_level(table, previous, start, level.parents + previous << 32 | level.words, np.log10(lower), 0 * lower)
        previous, start = start, start + len(level.words)
    table.log_probs[_START + 1] = -99
    if guessed:
        log.debug(f"Too little text for the discount formula at order {', '.join(guessed)}: used {FALLBACK_DISCOUNTS}.")
    return list(ids), table


def _count(text: np.ndarray, size: int, order: int) -> list[_Level]:
    words, none = np.arange(size), np.zeros(size, np.int64)
    levels = [_Level(none, words, none, np.bincount(text, minlength=size), words == _START)]
    ending = text  # The n-gram of the current order that ends at each place, or -1.
    while len(levels) < order and len(places := np.flatnonzero((ending[:-1] >= 0) & (text[1:] != _START)) + 1):
        keys, inverse, counts = np.unique(ending[places - 1] << 32 | text[places], False, True, True)
        suffixes = np.empty(len(keys), np.int64)
        suffixes[inverse] = ending[places]
        levels.append(_Level(keys >> 32, keys & 0xFFFFFFFF, suffixes, counts, levels[-1].opens[keys >> 32]))
        ending = np.full(len(text), -1)
        ending[places] = inverse
    return levels


def _discounts(counts: np.ndarray) -> tuple[float, ...] | None:
    """For n-grams seen once, twice and more often, or None where the counts of counts give no valid ones."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)
    if not seen[1:5].all():
        return None
    ratio = seen[1] / (seen[1] + 2 * seen[2])
    discounts = tuple(k - (k + 1) * ratio * seen[k + 1] / seen[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None
