"""How far an alignment's boundaries lie from the true ones."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from asrkit.records import Span
from asrkit.text.normalize import TextNormalizer
from asrkit.text.phones import is_sonorant

TOLERANCES = (5, 10, 20, 30, 50)
CLASSES = ("non-sonorant pair", "sonorant and non-sonorant", "sonorant pair")
Pair = tuple[Sequence[Span], Sequence[Span]]


def transition_class(left: str, right: str) -> int:
    return is_sonorant(left) + is_sonorant(right)


def _figures(errors: np.ndarray) -> dict[str, Any]:
    if not len(errors):
        return {"count": 0}
    shares = {f"within_{ms}ms": 100 * float((np.abs(errors) <= ms + 1e-6).mean()) for ms in TOLERANCES}
    return {"count": len(errors), **shares, "mean_ms": float(np.abs(errors).mean()), "signed_ms": float(errors.mean())}


def _matched(reference: Sequence[str], hypothesis: Sequence[str]) -> dict[int, int]:
    blocks = Levenshtein.opcodes(reference, hypothesis).as_matching_blocks()
    return {block.a + k: block.b + k for block in blocks for k in range(block.size)}


def phone_record(pairs: Iterable[Pair]) -> dict[str, Any]:
    """Over the start of every phone but the first. One whose label the hypothesis lacks there is `unmatched`."""
    rows, total = [], 0
    for reference, hypothesis in pairs:
        places = _matched(*([span.label.lower() for span in spans] for spans in (reference, hypothesis)))
        total += max(0, len(reference) - 1)
        rows += [
            (
                1000 * (hypothesis[j].start - reference[i].start),
                transition_class(reference[i - 1].label, reference[i].label),
            )
            for i, j in places.items()
            if i
        ]
    errors, classes = np.array(rows).reshape(-1, 2).T
    by_class = {name: _figures(errors[classes == index]) for index, name in enumerate(CLASSES)}
    return _figures(errors) | {"unmatched": total - len(rows), "by_class": by_class}


def word_record(pairs: Iterable[Pair]) -> dict[str, Any]:
    """Over the start and the end of every word."""
    errors, total, normalize = [], 0, TextNormalizer()
    for reference, hypothesis in pairs:
        total += 2 * len(reference)
        for i, j in _matched(*([normalize(span.label) for span in spans] for spans in (reference, hypothesis))).items():
            errors += [hypothesis[j].start - reference[i].start, hypothesis[j].end - reference[i].end]
    return _figures(1000 * np.array(errors)) | {"unmatched": total - len(errors)}


def describe(record: dict[str, Any]) -> str:
    unmatched = f"; {record['unmatched']:,} more have other labels" if record.get("unmatched") else ""
    if not record["count"]:
        return f"no boundaries to compare{unmatched}"
    shares = ", ".join(f"{record[f'within_{ms}ms']:.1f}% in {ms} ms" for ms in TOLERANCES)
    means = f"mean error {record['mean_ms']:.1f} ms, signed {record['signed_ms']:+.1f} ms"
    return f"{record['count']:,} boundaries: {shares}; {means}{unmatched}"
