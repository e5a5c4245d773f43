"""Time-aligned label files: Praat's TextGrids, TIMIT's PHN and WRD, and HTK's LAB."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from asrkit.files import StrPath, read_lines, replacing
from asrkit.records import Span


def read_segments(path: StrPath, rate: float) -> tuple[Span, ...]:
    """Lines of `start end label`, with `rate` of the times' units in a second."""
    spans = []
    for place, line in read_lines(path):
        fields = line.split()
        if len(fields) < 3 or not (fields[0].isdecimal() and fields[1].isdecimal()):
            raise ValueError(f"{place}: expected `start end label` with whole numbers as times, not {line[:60]!r}.")
        spans.append(Span(fields[2], int(fields[0]) / rate, int(fields[1]) / rate))
    return tuple(spans)


def segments(spans: Sequence[Span], rate: int) -> str:
    return "".join(f"{round(span.start * rate)} {round(span.end * rate)} {span.label}\n" for span in spans)


def filled(spans: Sequence[Span], seconds: float) -> list[Span]:
    """With a pause in every gap of more than a millisecond."""
    ends, starts = [0.0, *(span.end for span in spans)], [*(span.start for span in spans), seconds]
    gaps = [Span("sil", start, end) for start, end in zip(ends, starts) if end - start > 0.001]
    return sorted([*spans, *gaps], key=lambda span: span.start)


def read_textgrid(path: StrPath) -> dict[str, tuple[Span, ...]]:
    """The intervals that have a label, for each interval tier."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    try:
        grid = textgrid.openTextgrid(str(path), True, "silence", "rename")
        tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
        # The parser reads a file that is cut between two intervals without complaint.
        counts = re.findall(rb"^\s*intervals: size = (\d+)", Path(path).read_bytes().replace(b"\0", b""), re.MULTILINE)
        if sum(map(int, counts)) > sum(len(tier.entries) for tier in tiers):
            raise ValueError("it has fewer intervals than it counts")
    except (PraatioException, ValueError, IndexError, KeyError, AttributeError) as error:
        cause = "it is neither UTF-8 nor UTF-16" if isinstance(error, UnicodeError) else " ".join(str(error).split())
        raise ValueError(f"{path}: not a whole TextGrid in Praat's text form ({cause[:120]}).") from None
    return {
        t.name: tuple(Span(" ".join(text.split()), a, b) for a, b, text in t.entries if text.strip()) for t in tiers
    }


def named_tier(tiers: Mapping[str, tuple[Span, ...]], kind: str) -> tuple[Span, ...] | None:
    """The `word` or `phone` tier, under its usual names."""
    pattern = r"(.* - )?" + {"word": "(words?|wrd|ort-mau)", "phone": "(phones?|phonemes?|phn|segments?|mau)"}[kind]
    found = [spans for name, spans in tiers.items() if re.fullmatch(pattern, name.strip().lower())]
    return tuple(sorted((span for spans in found for span in spans), key=lambda span: span.start)) if found else None


def write_textgrid(path: Path, tiers: Mapping[str, Sequence[Span]], seconds: float) -> None:
    """In the long form, with empty intervals in the gaps."""
    from praatio import textgrid

    grid = textgrid.Textgrid(0, seconds)
    for name, spans in tiers.items():
        entries = [(round(span.start, 6), min(round(span.end, 6), seconds), span.label) for span in spans]
        grid.addTier(textgrid.IntervalTier(name, entries, 0, seconds))
    with replacing(path) as temporary:
        grid.save(str(temporary), "long_textgrid", includeBlankSpaces=True)
