"""Corpus-level error rates by minimum edit distance, with bootstrap intervals (Bisani and Ney, 2004)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, zip_longest
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.files import suggest
from asrkit.text.normalize import TextNormalizer, is_unspaced
from asrkit.text.phones import PAUSE_LABELS, TIMIT_LABELS, fold_timit

METRICS = ("wer", "cer", "per")
PHONE_MAPS = {"timit39": 39, "timit48": 48}
RESAMPLES = 1000


@dataclass(frozen=True)
class Scorer:
    """How text is cut into the tokens that are counted. Phones are not normalised, but may be folded."""

    metric: str = "wer"
    phone_map: str | None = None
    normalizer: TextNormalizer = field(default_factory=TextNormalizer)

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise ValueError(f"There is no metric {self.metric!r}. {suggest(self.metric, METRICS)}")
        if self.phone_map is not None and self.phone_map not in PHONE_MAPS:
            raise ValueError(f"There is no phone map {self.phone_map!r}. {suggest(self.phone_map, PHONE_MAPS)}")

    def tokens(self, text: str) -> list[str]:
        if self.metric == "per":
            return fold_timit(text.split(), PHONE_MAPS[self.phone_map]) if self.phone_map else text.split()
        text = self.normalizer(text)
        return text.split() if self.metric == "wer" else list(text.replace(" ", ""))

    @property
    def protocol(self) -> str:
        if self.metric == "per":
            folded = f"folded to TIMIT's {PHONE_MAPS.get(self.phone_map or '')}, q removed"
            return f"phones, {folded if self.phone_map else 'as given'}"
        case = "lower case" if self.normalizer.lowercase else "case kept"
        marks = "no punctuation" if self.normalizer.strip_punctuation else "punctuation kept"
        return f"{'words' if self.metric == 'wer' else 'characters without spaces'}, NFC, {case}, {marks}"

    def written(self, text: str) -> str:
        """The text as it is scored."""
        return " ".join(self.tokens(text)) if self.metric == "per" else self.normalizer(text)

    def counts(self, pairs: Iterable[tuple[str, str]]) -> np.ndarray:
        """(N, 4) substitutions, deletions, insertions and reference tokens for `(reference, hypothesis)` texts."""
        rows = []
        for pair in pairs:
            reference, hypothesis = map(self.tokens, pair)
            edits = Counter(edit[0] for edit in Levenshtein.editops(*_numbered(reference, hypothesis)).as_list())
            rows.append((edits["replace"], edits["delete"], edits["insert"], len(reference)))
        return np.array(rows, dtype=np.int64).reshape(-1, 4)

    def record(self, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """The score record. Without reference tokens there are no rates, and they and the interval are None."""
        counts = self.counts(pairs := list(pairs))
        substitutions, deletions, insertions, tokens = counts.sum(0).tolist()
        errors, sizes, protocol = counts[:, :3].sum(1), counts[:, 3], self.protocol
        if self.metric == "per":
            silent = any(not set(text.split()).isdisjoint(PAUSE_LABELS) for text, _ in pairs)
            protocol += ", silence scored" if silent or self.phone_map else ", no silence in the references"
        return {
            "metric": self.metric,
            "error_rate": 100 * (substitutions + deletions + insertions) / tokens if tokens else None,
            "ci95": interval(errors, sizes) if tokens else None,
            "substitutions": substitutions,
            "deletions": deletions,
            "insertions": insertions,
            "reference_tokens": tokens,
            "utterances": len(counts),
            "utterance_mean": 100 * float((errors[sizes > 0] / sizes[sizes > 0]).mean()) if tokens else None,
            "protocol": protocol,
        }


def _numbered(*sequences: Sequence[str]) -> list[list[int]]:
    """rapidfuzz compares the hashes of strings, and numbers as they are."""
    ids: defaultdict[str, int] = defaultdict(count().__next__)
    return [list(map(ids.__getitem__, tokens)) for tokens in sequences]


def aligned(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """The tokens side by side, with an empty string opposite each one that was deleted or inserted."""
    blocks = Levenshtein.opcodes(*_numbered(reference, hypothesis)).as_list()
    return [pair for _, a, b, c, d in blocks for pair in zip_longest(reference[a:b], hypothesis[c:d], fillvalue="")]


def usual_metric(text: str) -> str:
    """Characters for scripts without spaces, phones for TIMIT's labels, and otherwise words."""
    if is_unspaced(text):
        return "cer"
    labels = set(text.split())
    return "per" if labels <= TIMIT_LABELS and labels & {"h#", "sil", "ax-h"} else "wer"


def _resampled(errors: np.ndarray, tokens: np.ndarray, draws: int) -> np.ndarray:
    """The rates of resampled utterances. Utterances with equal counts are drawn as one group."""
    kinds, sizes = np.unique(np.stack([errors, tokens], 1), axis=0, return_counts=True)
    totals = np.random.default_rng(0).multinomial(len(errors), sizes / len(errors), draws) @ kinds
    return 100 * totals[totals[:, 1] > 0, 0] / totals[totals[:, 1] > 0, 1]


def interval(errors: np.ndarray, tokens: np.ndarray) -> list[float]:
    """The middle 95% of the resampled rates."""
    return np.percentile(_resampled(errors, tokens, RESAMPLES), [2.5, 97.5]).tolist()


def paired_p(errors: np.ndarray, others: np.ndarray, tokens: np.ndarray) -> float:
    """The two-sided paired bootstrap test of two systems' errors on the same utterances."""
    differences = _resampled(errors - others, tokens, 10 * RESAMPLES)
    return min(1.0, 2 * (1 + min((differences <= 1e-9).sum(), (differences >= -1e-9).sum())) / (1 + len(differences)))


def describe(record: dict[str, Any]) -> str:
    """A score record as one line."""
    kinds = ("substitutions", "deletions", "insertions")
    counts = f"{sum(record[kind] for kind in kinds):,} errors in {record['reference_tokens']:,}"
    unit = {"wer": "words", "cer": "characters", "per": "phones"}[record["metric"]]
    rate = "undefined"
    if record["error_rate"] is not None:
        rate = f"{record['error_rate']:.2f}% (95% interval {record['ci95'][0]:.2f} to {record['ci95'][1]:.2f})"
    return f"{record['metric'].upper()} {rate}: {counts} {unit}; {', '.join(f'{record[k]:,} {k}' for k in kinds)}"
