"""What went wrong in a split: by speaker, by token and by utterance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from asrkit.scoring.errors import Scorer, aligned, interval

MOST_SPEAKERS, MOST_CONFUSIONS, MOST_LABELS = 60, 12, 64
Pairs = Mapping[str, tuple[str, str]]


class Errors:
    def __init__(self, scorer: Scorer, texts: Pairs) -> None:
        self.scorer, self.texts = scorer, texts
        self.pairs = {key: aligned(*map(scorer.tokens, pair)) for key, pair in texts.items()}
        self.counts = {
            key: (sum(a != b for a, b in pairs), sum(a != "" for a, _ in pairs)) for key, pairs in self.pairs.items()
        }

    def worst(self, count: int) -> list[str]:
        """By error rate, damped so that a one-word utterance does not always come first."""
        wrong = (key for key, (errors, _) in self.counts.items() if errors)
        return sorted(wrong, key=lambda key: -self.counts[key][0] / (self.counts[key][1] + 5))[:count]

    def speakers(self, speaker_of: Mapping[str, str | None]) -> tuple[list[dict[str, Any]], int]:
        """The worst first, and how many there are in all."""
        groups = defaultdict(list)
        for key, counts in self.counts.items():
            groups[speaker_of.get(key)].append(counts)
        columns = {name: np.array(rows).T for name, rows in groups.items() if name and any(n for _, n in rows)}
        rates = {name: 100 * errors.sum() / tokens.sum() for name, (errors, tokens) in columns.items()}
        return [
            {
                "name": name,
                "error_rate": rates[name],
                "ci95": interval(*columns[name]),
                "tokens": columns[name][1].sum(),
            }
            for name in sorted(rates, key=lambda name: -rates[name])[:MOST_SPEAKERS]
        ], len(rates)

    def confusions(self) -> dict[str, list[tuple[str, str, int]]]:
        wrong = Counter(pair for pair in chain(*self.pairs.values()) if pair[0] != pair[1]).most_common()
        kinds = {"Substituted": (True, True), "Deleted": (True, False), "Inserted": (False, True)}
        return {
            name: [(a, b, count) for (a, b), count in wrong if (bool(a), bool(b)) == kind][:MOST_CONFUSIONS]
            for name, kind in kinds.items()
        }

    def matrix(self, units: Callable[[str], Sequence[str]]) -> tuple[list[str], np.ndarray]:
        """The commonest units and an empty one last, and how often each was heard as each."""
        counts = Counter(pair for texts in self.texts.values() for pair in aligned(*map(units, texts)))
        seen = Counter[str]()
        for pair, count in counts.items():
            seen.update({label: count for label in pair if label})
        labels = [*sorted(label for label, _ in seen.most_common(MOST_LABELS)), ""]
        return labels, np.array([[counts[said, heard] for heard in labels] for said in labels])
