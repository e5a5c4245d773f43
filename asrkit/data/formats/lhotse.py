"""Lhotse's manifests: supervisions beside their recordings, or cuts that hold both."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from asrkit.data.formats.commands import command_source
from asrkit.data.formats.jsonl import json_rows
from asrkit.data.formats.rows import FIELDS, Row
from asrkit.files import some

MARKS = {"recording_id", "sources", "supervisions", "tracks"}
_KINDS = ("supervision", "recording|audio")


def _named(folder: Path, kind: str) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*.json*")) if re.search(kind, path.name.lower())]


def supervisions_in(folder: Path) -> list[Path]:
    return _named(folder, _KINDS[0]) if _named(folder, _KINDS[1]) else []


def only_supervisions(folder: Path) -> Path:
    if len(found := supervisions_in(folder)) != 1:
        raise ValueError(f"{folder} holds several Lhotse sets. Name one: {some(path.name for path in found)}.")
    return found[0]


def _partner(path: Path, own: str, other: str) -> Path | None:
    """The other half of a set: the file whose name differs only in the kind, or else the only one of that kind."""
    found, rest = [p for p in _named(path.parent, other) if p != path], re.sub(f"({own})s?", "", path.name.lower())
    found = [p for p in found if re.sub(f"({other})s?", "", p.name.lower()) == rest] or found * (
        len(_named(path.parent, own)) < 2
    )
    return found[0] if len(found) == 1 else None


def _row(supervision: dict[str, Any], recording: dict[str, Any], offset: float) -> dict[str, Any]:
    if recording.get("transforms"):
        raise ValueError("its recording has transforms, which asrkit does not apply")
    wanted = supervision.get("channel", 0)
    wanted = set(wanted) if isinstance(wanted, list) else {wanted}
    if not (source := next((s for s in recording["sources"] if wanted <= set(s["channels"])), None)):
        raise ValueError(f"no one source of its recording has channel {some(map(str, wanted))}")
    if source["type"] not in ("file", "command"):
        raise ValueError(f"a source of type {source['type']!r} is not read. Write it to a file, and name that")
    row = command_source(source["source"]) if source["type"] == "command" else {"audio": source["source"]}
    if len(wanted) < len(source["channels"]):
        if len(wanted) > 1:
            raise ValueError("asrkit reads one channel of a file, or all of them")
        row["channel"] = source["channels"].index(*wanted)
    extra = {key: supervision.get(key) for key in ("gender", "language")} | (supervision.get("custom") or {})
    row |= {key: supervision[key] for key in ("id", "text", "speaker", "duration") if key in supervision}
    row["start"] = offset + supervision.get("start", 0)
    return row | {key: value for key, value in extra.items() if value is not None and key not in FIELDS}


def _of_cut(cut: dict[str, Any]) -> list[dict[str, Any]]:
    if "recording" not in cut:
        raise ValueError("only cuts of one recording are read, and not mixed cuts or features")
    rows = [
        _row(part, cut["recording"], cut["start"])
        for part in cut["supervisions"] or [cut | {"start": 0, "custom": None}]
    ]
    return [rows[0] | {"id": cut["id"]}] if len(rows) == 1 else rows


def lhotse_rows(path: Path, entries: Iterable[Row], first: dict[str, Any], need_text: bool) -> Iterator[Row]:
    recordings: dict[str, Any] = {}
    if "sources" in first and (supervisions := _partner(path, _KINDS[1], _KINDS[0])):
        recordings, entries = _by_id(entries), json_rows(supervisions)
    elif "recording_id" in first or ("sources" in first and need_text):
        if "sources" in first or not (partner := _partner(path, *_KINDS)):
            raise FileNotFoundError(
                f"{path}: Lhotse's recordings and supervisions must lie side by side, under like names."
            )
        recordings = _by_id(json_rows(partner))
    for place, entry in entries:
        try:
            if isinstance(entry, ValueError):
                raise entry
            if "recording_id" in entry and entry["recording_id"] not in recordings:
                raise ValueError(f"there is no recording {entry['recording_id']}")
            if "recording_id" in entry:
                rows = [_row(entry, recordings[entry["recording_id"]], 0)]
            else:
                rows = (
                    [_row(entry | {"channel": entry["sources"][0]["channels"]}, entry, 0)]
                    if "sources" in entry
                    else _of_cut(entry)
                )
            yield from ((place, row) for row in rows)
        except ValueError as error:
            yield place, error
        except (KeyError, TypeError, AttributeError, IndexError, OverflowError) as error:
            yield place, ValueError(f"not in Lhotse's form ({'it lacks ' * isinstance(error, KeyError)}{error})")


def _by_id(entries: Iterable[Row]) -> dict[str, Any]:
    recordings = {}
    for place, entry in entries:
        if not (isinstance(entry, dict) and isinstance(entry.get("id"), str) and "sources" in entry):
            raise ValueError(f"{place}: {entry if isinstance(entry, ValueError) else 'not a Lhotse recording'}.")
        recordings[entry["id"]] = entry
    return recordings
