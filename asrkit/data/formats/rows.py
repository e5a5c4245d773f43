"""Rows of named fields as utterances. Every kind of manifest ends here, so all are checked alike."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from asrkit.data.audio import native_rate
from asrkit.files import StrPath
from asrkit.records import Span, Utterance

FIELDS = {
    "audio": "audio_filepath audio_path audio_file wav wav_path wav_filename "
    "path file file_name filename file_path filepath",
    "text": "sentence transcript transcription wrd words",
    "id": "utt_id utterance_id",
    "speaker": "speaker_id spk_id client_id spk",
    "start": "offset start_time",
    "end": "end_time",
    "phones": "phn",
} | dict.fromkeys(["duration", "stop", "channel", "command_rate", "phone_spans", "word_spans"], "")
_ALIASES = {alias: field for field, aliases in FIELDS.items() for alias in aliases.split()}
_ROOT = re.compile(r"\$data_root/?|\$?\{data_root\}/?")  # SpeechBrain's.
_SEPARATORS = re.compile(r"[\s,;]+")
Row = tuple[str, Any]  # A place for messages, and the fields, or the ValueError that kept them from being read.


def file_ids(paths: Sequence[str]) -> list[str]:
    """Each file's stem or, where stems clash, its path from the folder that they share. Ids hold no white space."""
    names = {path: plain_id(os.path.splitext(os.path.basename(path))[0]) for path in dict.fromkeys(paths)}
    for keep_suffix in (False, True):
        uses = Counter(names.values())
        if clashing := [path for path, name in names.items() if uses[name] > 1]:
            shared = os.path.commonpath(list({os.path.dirname(os.path.abspath(path)) for path in names}))
            for path in clashing:
                relative = PurePath(os.path.relpath(path, shared))
                names[path] = plain_id((relative if keep_suffix else relative.with_suffix("")).as_posix())
    return [names[path] for path in paths]


def plain_id(name: str) -> str:
    return _SEPARATORS.sub("_", name.strip())


@lru_cache(maxsize=256)
def field_names(keys: tuple[str, ...]) -> tuple[str, ...]:
    """asrkit's names for these keys or column headings. A field's own name wins over its other names."""
    plain = [re.sub(r"[\s-]+", "_", key.strip().lower()) for key in keys]
    names = [
        name if name in FIELDS else _ALIASES[name] if _ALIASES.get(name, name) not in plain else key
        for name, key in zip(plain, keys)
    ]
    for field in FIELDS:
        if len(same := [repr(key) for key, name in zip(keys, names) if name == field]) > 1:
            raise ValueError(f"both {' and '.join(same)} could be the {field}. Rename one")
    return tuple(names)


class Locator:
    """Other toolkits' relative paths start wherever they were run. The first folder that has such a file is taken."""

    def __init__(self, folder: StrPath, root: StrPath | None = None) -> None:
        folder = Path(os.path.abspath(folder))
        self.bases = [
            *([Path(root).absolute()] if root else []),
            folder,
            folder / "clips",
            *folder.parents,
            Path.cwd(),
        ]
        self.base, self.tries = os.path.join(self.bases[0], ""), 20

    def __call__(self, path: str) -> str:
        path = path.strip().replace("\\", "/")
        path = _ROOT.sub("", path, 1) if path[0] in "${" else os.path.expanduser(path) if path[0] == "~" else path
        if path[:1] == "/" or path[1:3] == ":/":
            return path
        if self.tries:
            found = next((base for base in self.bases if os.path.isfile(base / path)), None)
            self.base, self.tries = (os.path.join(found, ""), 0) if found else (self.base, self.tries - 1)
        return self.base + path


def from_rows(
    rows: Iterable[Row], locate: Callable[[str], str], need_text: bool, fault: Callable[[str], None]
) -> list[Utterance]:
    """`fault` is given the message for each row that is wrong."""
    utterances = []
    for place, row in rows:
        try:
            utterances.append(_utterance(row, locate, place, need_text))
        except (OSError, ValueError) as error:
            fault(f"{place}: {str(error).rstrip('.')}.")
    unnamed = [index for index, utterance in enumerate(utterances) if not utterance.id]
    names = file_ids([utterances[index].audio for index in unnamed])
    uses, seen = Counter(names), dict[str, Utterance]()
    for index, name in zip(unnamed, names):
        u = utterances[index]
        part = (
            f"-{round(1000 * u.start):07d}" + ("" if u.channel is None else f"-{u.channel}") if uses[name] > 1 else ""
        )
        utterances[index] = replace(u, id=name + part)
    for utterance in utterances:
        if (first := seen.setdefault(utterance.id, utterance)) is not utterance:
            fault(f"{utterance.origin}: the id {utterance.id} was already used at {first.origin}.")
    return list(seen.values())


def _utterance(given: Any, locate: Callable[[str], str], place: str, need_text: bool) -> Utterance:
    if not isinstance(given, dict):
        raise given if isinstance(given, ValueError) else ValueError("each line must be one JSON object")
    row = dict(zip(field_names(tuple(given)), given.values()))
    if not (audio := _string(row, "audio").strip()):
        raise ValueError(
            "the audio field is empty"
            if "audio" in row
            else f"there is no 'audio' among the fields ({', '.join(given)})"
        )
    if need_text and row.get("text") is None and row.get("phones") is None:
        raise ValueError(f"there is no 'text' among the fields ({', '.join(given)})")
    audio, start, end, duration = locate(audio), _number(row, "start"), _number(row, "end"), _number(row, "duration")
    if (
        "command_rate" in row
        and (lower := _number(row, "command_rate"))
        and lower < 16000
        and lower < native_rate(audio)
    ):
        raise ValueError(f"its command lowers the rate to {lower:g} Hz, and asrkit runs no commands. Convert the file")
    if "stop" in row and (stop := _number(row, "stop")):  # SpeechBrain counts samples.
        rate = native_rate(audio)
        start, end = (start or 0) / rate, stop / rate
        if not stop.is_integer() or abs(end - start - (duration or end - start)) > 0.1 or end - start < 0.01:
            raise ValueError(
                "start and stop are taken for samples, which these are not. For seconds, name them start and end"
            )
    if end is None and start is not None and duration is not None:
        end = start + duration
    if end is not None and end <= (start or 0):
        raise ValueError(f"the end, {end:g}, is not after the start, {start or 0:g}")
    if (channel := _number(row, "channel")) is not None and not channel.is_integer():
        raise ValueError(f"channel must be a whole number from 0, not {channel:g}")
    phones = " ".join(map(str, row["phones"])) if isinstance(row.get("phones"), list) else _string(row, "phones")
    return Utterance(
        plain_id(_string(row, "id")),
        audio,
        _string(row, "text"),
        _string(row, "speaker").strip() or None,
        start or 0.0,
        end,
        duration if end is None else end - (start or 0),
        tuple(phones.split()) or None,
        _spans(row, "phone_spans") if "phone_spans" in row else (),
        _spans(row, "word_spans") if "word_spans" in row else (),
        None if row.keys() <= FIELDS.keys() else {key: value for key, value in row.items() if key not in FIELDS},
        place,
        None if channel is None else int(channel),
    )


def _string(row: dict[str, Any], key: str) -> str:
    if isinstance(value := row.get(key, ""), str):
        return value
    if isinstance(value, list | dict | bool):
        raise ValueError(f"{key} must be a string, not {json.dumps(value)[:40]}")
    return "" if value is None else str(value)


def _number(row: dict[str, Any], key: str) -> float | None:
    if (value := row.get(key)) is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < (1e10 if key == "stop" else 1e9):  # `stop` counts samples.
        kind = "a whole number" if key in ("channel", "stop") else "a number of seconds such as 1.5"
        raise ValueError(f"{key} must be {kind}, not {json.dumps(value)[:40]}")
    return number


def _spans(row: dict[str, Any], key: str) -> tuple[Span, ...]:
    try:
        spans = tuple(Span(str(label), float(start), float(end)) for label, start, end in row[key] or ())
        if all(0 <= span.start <= span.end < 1e9 for span in spans):
            return spans
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{key} must be a list of [label, start, end]")
