"""JSON Lines, or one JSON document that holds all the rows."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from asrkit.data.formats.rows import Row
from asrkit.files import raw_lines, read_lines


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        return ValueError(f"not a JSON object ({error.msg}, column {error.colno})")
    except (ValueError, RecursionError):
        return ValueError("its JSON is nested too deeply, or has too long a number")


def _is_keyed(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(isinstance(row, dict) for row in value.values())


def json_rows(path: Path) -> Iterator[Row]:
    """A document is a list of rows, or as SpeechBrain writes it, an object with a row for each id."""
    lines = read_lines(path)
    if not (first := next(lines, None)):
        return
    if not (first[1] == "{" or first[1].startswith("[") or _is_keyed(_parsed(first[1]))):
        yield from ((place, _parsed(line)) for place, line in chain([first], lines))
        return
    try:
        whole = json.loads("".join(raw_lines(path)))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno}: neither JSON Lines nor one JSON document ({error.msg})."
        ) from None
    except RecursionError:
        raise ValueError(f"{path}: its JSON is nested too deeply.") from None
    rows = (
        [{"id": key} | row for key, row in whole.items()]
        if _is_keyed(whole)
        else whole
        if isinstance(whole, list)
        else [whole]
    )
    yield from ((f"{path}, entry {number}", row) for number, row in enumerate(rows, 1))
