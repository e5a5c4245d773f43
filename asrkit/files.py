"""Reading users' text files, and writing files that are never seen half done."""

import difflib
import gzip
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

StrPath = str | os.PathLike[str]
LISTINGS = tuple(suffix + zipped for suffix in (".jsonl", ".json", ".csv", ".tsv") for zipped in ("", ".gz"))
LONGEST_LINE = 1 << 26  # Characters. A few kilobytes of gzip could otherwise fill the memory.


def raw_lines(path: StrPath) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if it is named `.gz`, each with its line feed."""
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        # Bad bytes become lone surrogates, so that the line that holds them can be named.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as stream:
            for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE), ""), 1):
                if "\0" in line or not (line.isascii() or line.encode(errors="ignore").decode() == line):
                    raise ValueError(f"{path}, line {number}: not UTF-8 text. Save the file as UTF-8.")
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"{path}, line {number}: a line must be shorter than {LONGEST_LINE:,} characters.")
                yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None


def read_lines(path: StrPath) -> Iterator[tuple[str, str]]:
    """`(place, line)` for the stripped, non-empty lines. The place reads `file, line N`, ready for a message."""
    name = str(path)
    return ((f"{name}, line {number}", line) for number, raw in enumerate(raw_lines(path), 1) if (line := raw.strip()))


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Give a temporary name beside `path`, which becomes `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_new(*paths: Path) -> None:
    for path in filter(Path.exists, paths):
        raise FileExistsError(f"{path} exists already. Choose another --out.")


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def cache_dir() -> Path:
    """Where asrkit keeps what it can make again: `$ASRKIT_CACHE`, or the user's cache folder."""
    import platformdirs

    return Path(os.environ.get("ASRKIT_CACHE") or platformdirs.user_cache_dir("asrkit")).expanduser()


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the near matches of a mistyped name, or else the known names."""
    known = sorted(known)
    if near := difflib.get_close_matches(name, known, n=3):
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from {some(known, 20)}."


def output_path(folder: Path, key: str, suffix: str) -> Path:
    """`folder/key.suffix`. Slashes in an id make subfolders, but no id can lead out of the folder."""
    parts = [
        re.sub(r'^\.|[\\:*?"<>|%\x00-\x1f]', lambda match: f"%{ord(match[0]):02X}", part) or "%"
        for part in key.split("/")
    ]
    return folder / f"{'/'.join(parts)}.{suffix}"
