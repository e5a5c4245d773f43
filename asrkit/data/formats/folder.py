"""Folders of audio, and the transcripts that lie beside it under the same names."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from asrkit.data.audio import SUFFIXES, native_rate
from asrkit.data.formats.rows import file_ids
from asrkit.files import StrPath, read_lines
from asrkit.records import Span, Utterance
from asrkit.text.phones import PAUSE_LABELS
from asrkit.tiers import named_tier, read_segments, read_textgrid

TRANSCRIPTS = (".txt", ".lab", ".textgrid", ".phn", ".wrd")
RECORDING = "recording"  # The field of an utterance that is one interval of a TextGrid, with the whole file's id.


def files_under(folder: StrPath, suffixes: tuple[str, ...]) -> list[str]:
    """In order, without hidden files. Links are followed, but not back to a folder that was seen."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(real := os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and os.path.realpath(os.path.join(real, name)) not in seen
        ]
        found += [os.path.join(parent, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)


def audio_files(folder: StrPath) -> list[str]:
    if not (found := files_under(folder, SUFFIXES)):
        raise FileNotFoundError(f"{folder}: no audio files ({', '.join(SUFFIXES)}) in this folder.")
    return found


def read_folder(folder: StrPath) -> tuple[list[Utterance], list[str]]:
    """The utterances, and what is wrong with the other files. Each subfolder is a speaker."""
    folder, texts = os.path.abspath(folder), defaultdict[str, dict[str, str]](dict)
    for path in files_under(folder, TRANSCRIPTS):
        texts[_key(path)][Path(path).suffix.lower()] = path
    sounds: dict[str, str] = {}
    for path in sorted(audio_files(folder), key=lambda path: SUFFIXES.index(Path(path).suffix.lower())):
        sounds.setdefault(_key(path), path)  # One transcript cannot be for two recordings, so the others are copies.
    utterances, paths = [], sorted(sounds.values())
    problems = [
        f"{path}: this transcript has no audio." for key in texts.keys() - sounds.keys() for path in texts[key].values()
    ]
    for path, name in zip(paths, file_ids(paths)):
        speaker = Path(path).parent.relative_to(folder).as_posix()
        try:
            utterances += _utterances(
                Utterance(name, path, speaker=None if speaker == "." else speaker), texts.get(_key(path), {})
            )
        except (OSError, ValueError) as error:
            problems.append(str(error))
    return utterances, sorted(problems)


def _key(path: str) -> str:
    return os.path.splitext(path)[0]


def _utterances(u: Utterance, files: dict[str, str]) -> list[Utterance]:
    if not files:
        raise ValueError(f"{u.audio}: this audio has no transcript (.txt, .lab or .TextGrid).")
    phones, words = (
        read_segments(files[kind], native_rate(u.audio)) if kind in files else () for kind in (".phn", ".wrd")
    )
    text, written = "", files.get(".txt") or files.get(".lab")
    if written:
        lines = [line for _, line in read_lines(written)]
        if written.lower().endswith(".lab") and lines and all(re.match(r"\d+\s+\d{4,}\s+\S", line) for line in lines):
            phones = read_segments(written, 1e7)
        else:  # TIMIT's start with the first and the last sample.
            text = re.sub(r"^0 \d{4,} " if phones or words else "^", "", " ".join(lines))
    if grid := files.get(".textgrid"):
        tiers = read_textgrid(grid)
        timed = named_tier(tiers, "phone"), named_tier(tiers, "word")
        if timed == (None, None) and not written:
            return _intervals(replace(u, origin=grid), tiers)
        phones, words = timed[0] or phones, tuple(w for w in timed[1] or words if w.label not in PAUSE_LABELS)
    text, origin = text or " ".join(word.label for word in words), written or next(iter(files.values()))
    labels = tuple(span.label for span in phones) or None
    return [replace(u, text=text, phones=labels, phone_spans=phones, word_spans=words, origin=origin)]


def _intervals(u: Utterance, tiers: dict[str, tuple[Span, ...]]) -> list[Utterance]:
    """Each tier is a speaker, and each interval with text is an utterance."""
    found = [(name, span) for name, spans in tiers.items() for span in spans]
    if not found:
        raise ValueError(f"{u.origin}: no interval has any text.")
    return [
        replace(
            u,
            id=u.id if len(found) == 1 else f"{u.id}-{number:04}",
            text=span.label,
            speaker=f"{u.id}/{name}",
            start=max(0, span.start),
            end=span.end,
            extra={RECORDING: u.id, "tier": name},
        )
        for number, (name, span) in enumerate(found, 1)
    ]
