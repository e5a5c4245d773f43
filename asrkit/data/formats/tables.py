"""CSV and TSV tables with a heading, such as Common Voice's and SpeechBrain's."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asrkit.data.formats.rows import Row, field_names
from asrkit.files import raw_lines

DELIMITERS = "\t,;|"
TITLE_LINES = 20  # That may come before the heading.
TIMES = ("start", "end", "duration")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def _cells(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line, from 0."""
    if (
        delimiter == "\t"
    ):  # Common Voice leaves its quotation marks as they are, even unpaired, and spreadsheets do not.
        for number, line in enumerate(lines):
            yield (
                number,
                [
                    cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell
                    for cell in line.rstrip("\n").split("\t")
                ],
            )
        return
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num
    except csv.Error as error:
        raise csv.Error(
            number, "a cell is too long" if "limit" in str(error) else "a quotation mark is out of place"
        ) from None


def _heading(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, TITLE_LINES), 1):
        for delimiter in sorted(DELIMITERS, key=lambda mark: -line.count(mark)):
            names = [cell.strip().strip('"') for cell in line.split(delimiter)]
            try:
                fields = field_names(tuple(names))
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}.") from None
            if "audio" in fields and (len(names) > 1 or number == 1):
                return number, delimiter, names
    raise ValueError(
        f"{path}, line 1: no heading names an audio column. Start the table with a line such as audio,text."
    )


def table_rows(path: Path) -> Iterator[Row]:
    lines = raw_lines(path)
    start, delimiter, names = _heading(path, lines)
    size, fields = max(index for index, name in enumerate(names, 1) if name), field_names(tuple(names))
    try:
        for number, cells in _cells(lines, delimiter):
            place, cells = f"{path}, line {start + number + 1}", [cell.strip() for cell in cells]
            if not any(cells) or cells == names:
                continue
            if len(cells) < size or any(cells[size:]):
                hint = f" Put text that holds {delimiter!r} in quotation marks" * (len(cells) > size)
                yield place, ValueError(f"the row has {len(cells)} cells, and the heading {size}.{hint}")
                continue
            if delimiter == ";":  # That is how spreadsheets save where the decimal mark is a comma.
                cells = [cell.replace(",", ".") if field in TIMES else cell for field, cell in zip(fields, cells)]
            yield place, {name: cell for name, cell in zip(names, cells) if name}
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + error.args[0] + 1}: {error.args[1]}.") from None
