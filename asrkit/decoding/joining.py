"""One hypothesis from those of a recording's pieces."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from asrkit.records import Hypothesis, Span


def joined(parts: Iterable[tuple[Hypothesis, float, float]], by_tokens: bool) -> Hypothesis:
    """Join timed hypotheses, each with its start and the seconds that it shares with the one before.

    Args:
        by_tokens: the script has no spaces, so it is tokens that are kept or dropped in an overlap, and not words.
    """
    words, tokens, score = list[Span](), list[Span](), 0.0
    for hypothesis, start, shared in parts:
        score += hypothesis.score
        new_words, new_tokens = (
            [span.moved(start) for span in spans] for spans in (hypothesis.words, hypothesis.token_spans)
        )
        if by_tokens:
            new_words = [replace(span, label=text) for span in new_tokens if (text := span.label.strip("|▁ "))]
        cut = _seam([*words[-50:], *new_words[:50]], start, start + shared) if shared else start
        for kept, new in ((words, new_words), (tokens, new_tokens)):
            while shared and kept and kept[-1].middle > cut:
                kept.pop()
            kept += [span for span in new if not shared or span.middle > cut]
    text = ("" if by_tokens else " ").join(span.label for span in words)
    return Hypothesis(text, [span.label for span in tokens], score, words, tokens)


def _seam(words: list[Span], start: float, end: float) -> float:
    """The time near the middle of an overlap that is furthest from any word's centre in either reading.

    The two readings time a word a little differently, and a cut between its two centres would lose or double it.
    """
    low, high = (3 * start + end) / 4, (start + 3 * end) / 4
    centres = sorted([start, end, *(word.middle for word in words if start < word.middle < end)])
    cuts = [(min(max((a + b) / 2, low), high), a, b) for a, b in pairwise(centres)]
    return max(cuts, key=lambda option: min(option[0] - option[1], option[2] - option[0]))[0]
