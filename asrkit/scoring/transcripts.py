"""Files with one transcript a line: `id words...`, or sclite's `words... (id)`."""

import re
import unicodedata

from asrkit.files import StrPath, read_lines

_TRN = re.compile(r"(.*?)\s*\(([^()\s]+)(?: -?\d+)?\)")  # Sphinx puts a score after the id.
_MARKERS = ("<s>", "</s>")


def read_scored(path: StrPath) -> dict[str, str]:
    """A run's own `id words...` lines, which need no guess at their form."""
    return dict(line.partition(" ")[::2] for _, line in read_lines(path))


def read_transcripts(path: StrPath) -> dict[str, tuple[str, str]]:
    """Map each id to its text and its place in the file. The file is trn if every line ends in `(id)`."""
    lines = [(place, line) for place, line in read_lines(path) if line.strip(",;\t ")]
    matches = [match for _, line in lines if line.endswith(")") and (match := _TRN.fullmatch(line))]
    is_trn = len(matches) == len(lines)
    if not is_trn and len({match[2] for match in matches}) > max(1, len(lines) / 2):
        place = next(place for place, line in lines if not _TRN.fullmatch(line))
        raise ValueError(f"{place}: most lines of this file end in `(id)`, but this one does not.")
    transcripts: dict[str, tuple[str, str]] = {}
    for index, (place, line) in enumerate(lines):
        key, *words = [matches[index][2], *matches[index][1].split()] if is_trn else line.split()
        key = unicodedata.normalize("NFC", key)
        if key in transcripts:
            raise ValueError(f"{place}: the id {key} was already used at {transcripts[key][1]}.")
        if not is_trn and re.search("[,;]", key):
            raise ValueError(f"{place}: {key!r} looks like a row of a table. Put a space or a tab after the id.")
        transcripts[key] = " ".join(word for word in words if word not in _MARKERS), place
    return transcripts
