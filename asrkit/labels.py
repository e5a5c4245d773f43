"""Timed words as CTM and subtitle files."""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence

from asrkit.records import Span

LINE_WIDTH = 42
CUE_SECONDS = 6.0
CUE_PAUSE = 0.8
LINGER = 0.5  # Seconds that a cue stays after its last word, if the next one allows.


def ctm(key: str, spans: Sequence[Span]) -> str:
    """Lines of `id channel start duration label confidence`."""
    return "".join(
        f"{key} 1 {span.start:.3f} {span.end - span.start:.3f} {span.label}"
        + ("\n" if span.confidence is None else f" {span.confidence:.3f}\n")
        for span in spans
    )


def srt(words: Sequence[Span]) -> str:
    """SubRip has no escapes, so an invisible word joiner keeps text from being read as a tag or a time line."""
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n{re.sub(r'([<{]|--(?=>))', _JOINED, cue.label)}\n\n"
        for number, cue in enumerate(_cues(words), 1)
    )


_JOINED = "\\1\u2060"


def vtt(words: Sequence[Span]) -> str:
    return "WEBVTT\n\n" + "".join(f"{_timing(cue, '.')}\n{html.escape(cue.label, False)}\n\n" for cue in _cues(words))


def _cues(words: Sequence[Span]) -> Iterator[Span]:
    """Groups of words that fill at most two lines, cut at pauses."""
    group: list[Span] = []
    for index, word in enumerate(words):
        group.append(word)
        text, following = " ".join(span.label for span in group), words[index + 1] if index + 1 < len(words) else None
        if (
            following is None
            or following.start - word.end > CUE_PAUSE
            or following.end - group[0].start > CUE_SECONDS
            or len(textwrap.wrap(f"{text} {following.label}", LINE_WIDTH)) > 2
        ):
            end = min(word.end + LINGER, following.start) if following else word.end
            yield Span("\n".join(textwrap.wrap(text, LINE_WIDTH)), group[0].start, end)
            group = []


def _timing(cue: Span, point: str) -> str:
    times = (round(1000 * seconds) for seconds in (cue.start, cue.end))
    return " --> ".join(
        f"{t // 3600000:02}:{t // 60000 % 60:02}:{t // 1000 % 60:02}{point}{t % 1000:03}" for t in times
    )
