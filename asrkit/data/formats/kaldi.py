"""Kaldi's data directories: wav.scp, text, and perhaps segments, utt2spk and other tables by utterance or speaker."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asrkit.data.formats.commands import command_source
from asrkit.data.formats.rows import FIELDS, Row
from asrkit.files import read_lines

Table = dict[str, tuple[str, str]]
_UNUSED = ("spk2utt", "utt2spk", "utt2dur", "utt2num_frames", "utt2uniq")


def _table(path: Path) -> Table:
    """Each key's value and place. A file that is not there is empty."""
    table: Table = {}
    for place, line in read_lines(path) if path.is_file() else ():
        key, *value = line.split(None, 1)
        if key in table:
            raise ValueError(f"{place}: {key} was already listed at {table[key][1]}.")
        table[key] = "".join(value), place
    return table


def _source(value: str) -> dict[str, Any]:
    if value.endswith("|"):
        return command_source(value)
    if re.search(r"\.ark:\d+$", value):
        raise ValueError("audio inside an archive is not read. Write it to a file, and name that")
    return {"audio": value.strip("\"'")}


def kaldi_rows(folder: Path, need_text: bool) -> Iterator[Row]:
    if need_text and not (folder / "text").is_file():
        raise FileNotFoundError(f"{folder}: this Kaldi directory has no file named text.")
    recordings, texts, segments, speakers = (
        _table(folder / name) for name in ("wav.scp", "text", "segments", "utt2spk")
    )
    durations, listing = (
        _table(folder / "utt2dur") or _table(folder / "reco2dur"),
        "segments" if segments else "wav.scp",
    )
    paths = [path for path in sorted(folder.glob("[us][tp][tk]2*")) if path.name not in _UNUSED and not path.suffix]
    extras = {path.name: _table(path) for path in paths if path.name[4:] not in FIELDS}
    for key, (value, place) in (segments or recordings).items():
        row: dict[str, Any] = {"id": key}
        try:
            if segments:
                if len(fields := value.split()) != 3:
                    raise ValueError("expected an utterance, a recording, a start and an end")
                if fields[0] not in recordings:
                    raise ValueError(f"wav.scp has no recording {fields[0]}")
                row |= {"start": fields[1], "end": None if re.fullmatch(r"-1(\.0*)?", fields[2]) else fields[2]}
            elif key in durations:
                row["duration"] = durations[key][0]
            for name, table in (("text", texts if need_text else None), ("utt2spk", speakers or None)):
                if table is not None and key not in table:
                    raise ValueError(f"{folder / name} has no line for {key}")
            own, (value, place) = place, recordings[fields[0] if segments else key]
            row |= _source(value)
        except ValueError as error:
            yield place, error
            continue
        row |= {"text": texts.get(key, ("",))[0], "speaker": (speaker := speakers.get(key, ("",))[0])}
        owners = {name: table.get(key if name.startswith("utt") else speaker) for name, table in extras.items()}
        yield own, row | {name[4:]: found[0] for name, found in owners.items() if found}
    for key in (key for key in texts if key not in (segments or recordings)):
        yield texts[key][1], ValueError(f"{folder / listing} has no line for {key}")
