"""asrkit's own manifest: JSON Lines, one utterance a line."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from asrkit.files import StrPath, read_lines
from asrkit.records import Span, Utterance

FIELDS = {"audio", "text", "id", "speaker", "start", "end", "duration", "phones", "phone_spans", "word_spans"}


def file_ids(paths: Sequence[str]) -> list[str]:
    """Each file's stem or, where stems clash, its path from the folder that they share. Ids hold no white space."""
    names = {path: os.path.splitext(os.path.basename(path))[0] for path in paths}
    for keep_suffix in (False, True):
        uses = Counter(map(plain_id, names.values()))
        if clashing := [path for path, name in names.items() if uses[plain_id(name)] > 1]:
            shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in names])
            for path in clashing:
                relative = PurePath(os.path.relpath(path, shared))
                names[path] = (relative if keep_suffix else relative.with_suffix("")).as_posix()
    return [plain_id(names[path]) for path in paths]


def plain_id(name: str) -> str:
    return re.sub(r"[\s,;]+", "_", name.strip())


def read_manifest(path: StrPath, need_text: bool = True) -> list[Utterance]:
    folder = os.path.dirname(os.path.abspath(path))
    utterances = []
    for place, line in read_lines(path):
        try:
            utterances.append(_utterance(json.loads(line), folder, place, need_text))
        except json.JSONDecodeError as error:
            raise ValueError(f"{place}: not a JSON object ({error.msg}, column {error.colno}).") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: {error}.") from None
    if not utterances:
        raise ValueError(f"{path}: the manifest is empty.")
    unnamed = [index for index, utterance in enumerate(utterances) if not utterance.id]
    names = file_ids([utterances[index].audio for index in unnamed])
    uses = Counter(names)
    for index, name in zip(unnamed, names):
        start = f"-{round(1000 * utterances[index].start):07d}" if uses[name] > 1 else ""
        utterances[index] = replace(utterances[index], id=name + start)
    seen: dict[str, Utterance] = {}
    for utterance in utterances:
        if (first := seen.setdefault(utterance.id, utterance)) is not utterance:
            raise ValueError(f"{utterance.origin}: the id {utterance.id} was already used at {first.origin}.")
    return utterances


def _utterance(row: Any, folder: str, place: str, need_text: bool) -> Utterance:
    if not isinstance(row, dict):
        raise ValueError("each line must be one JSON object")
    if not row.keys() <= FIELDS:
        row = {key.strip().lower() if key.strip().lower() in FIELDS else key: value for key, value in row.items()}
    if not row.get("audio") or (need_text and "text" not in row and "phones" not in row):
        missing = "text" if row.get("audio") else "audio"
        raise ValueError(f"there is no {missing!r} among the fields ({', '.join(row)})")
    start, end, duration = (_seconds(row, key) for key in ("start", "end", "duration"))
    if end is None and start is not None and duration is not None:
        end = start + duration
    if end is not None and end <= (start or 0):
        raise ValueError(f"the end, {end:g}, is not after the start, {start or 0:g}")
    phones = row.get("phones")
    phones = " ".join(map(str, phones)) if isinstance(phones, list) else _string(row, "phones")
    audio = os.path.expanduser((_string(row, "audio") or "").strip().replace("\\", "/"))
    return Utterance(
        id=plain_id(_string(row, "id") or ""),
        audio=os.path.join(folder, audio),
        text=_string(row, "text") or "",
        speaker=(_string(row, "speaker") or "").strip() or None,
        start=start or 0.0,
        end=end,
        duration=duration if end is None else end - (start or 0),
        phones=tuple(phones.split()) if phones else None,
        phone_spans=_spans(row, "phone_spans"),
        word_spans=_spans(row, "word_spans"),
        extra={key: value for key, value in row.items() if key not in FIELDS} or None,
        origin=place,
    )


def _string(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if isinstance(value, list | dict | bool):
        raise ValueError(f"{key} must be a string, not {json.dumps(value)[:40]}")
    return None if value is None else str(value)


def _seconds(row: dict[str, Any], key: str) -> float | None:
    if (value := row.get(key)) in (None, ""):
        return None
    try:
        seconds = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise ValueError(f"{key} must be a number of seconds such as 1.5, not {json.dumps(value)[:40]}")
    return seconds


def _spans(row: dict[str, Any], key: str) -> tuple[Span, ...]:
    try:
        return tuple(Span(str(label), float(start), float(end)) for label, start, end in row.get(key) or ())
    except (TypeError, ValueError):
        raise ValueError(f"{key} must be a list of [label, start, end]") from None
