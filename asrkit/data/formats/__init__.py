"""Users' corpora: asrkit's manifests, Kaldi's, Lhotse's, NeMo's and SpeechBrain's, tables, and plain folders."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from asrkit.data.formats import lhotse
from asrkit.data.formats.jsonl import json_rows
from asrkit.data.formats.kaldi import kaldi_rows
from asrkit.data.formats.rows import Locator, Row, from_rows
from asrkit.data.formats.tables import table_rows
from asrkit.files import LISTINGS, StrPath, read_lines
from asrkit.records import Utterance


def is_listed(path: Path) -> bool:
    """Whether a path lists utterances, and is not an audio file or a plain folder."""
    return (
        (path / "wav.scp").is_file() or bool(lhotse.supervisions_in(path))
        if path.is_dir()
        else path.name.lower().endswith(LISTINGS)
    )


def _rows(path: Path, need_text: bool) -> tuple[Iterable[Row], bool]:
    """The rows, and whether they are in asrkit's own form."""
    if (path / "wav.scp").is_file():
        return kaldi_rows(path, need_text), False
    path = lhotse.only_supervisions(path) if path.is_dir() else path
    if ".json" not in path.name.lower() and next(read_lines(path), ("", ""))[1][:1] not in ("{", "["):
        return table_rows(path), False
    rows = json_rows(path)
    if not (first := next(rows, None)):
        return [], True
    keys, every = first[1] if isinstance(first[1], dict) else {}, chain([first], rows)
    if lhotse.MARKS & keys.keys() and "audio" not in keys:
        return lhotse.lhotse_rows(path, every, keys, need_text), False
    return every, "audio" in keys


def read_manifest(
    path: StrPath, need_text: bool = True, root: StrPath | None = None, problems: list[str] | None = None
) -> list[Utterance]:
    """Any listing of utterances. The first bad row is an error, unless `problems` is there to take them all."""

    def fault(message: str) -> None:
        if problems is None:
            raise ValueError(message)
        problems.append(message)

    rows, is_own = _rows(path := Path(path), need_text)
    locate = Locator(path if path.is_dir() else path.parent, None if is_own else root)
    locate.tries *= not is_own  # Its paths start at the manifest and nowhere else.
    if not (utterances := from_rows(rows, locate, need_text, fault)) and not problems:
        raise ValueError(f"{path}: it lists no utterance.")
    return utterances
