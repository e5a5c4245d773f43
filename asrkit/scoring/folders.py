"""Boundary scores for two folders of label files."""

import logging
from pathlib import Path
from typing import Any

from asrkit.records import Span
from asrkit.scoring import boundaries
from asrkit.tiers import named_tier, read_segments, read_textgrid

log = logging.getLogger(__name__)


def _label_files(folder: Path, rate: int) -> dict[str, dict[str, tuple[Span, ...]]]:
    """The word and phone tiers of each id. PHN and WRD times are samples at `rate`."""
    found: dict[str, dict[str, tuple[Span, ...]]] = {}
    for path in sorted(folder.rglob("[!.]*")):
        if (suffix := path.suffix.lower()) in (".phn", ".wrd"):
            tiers = {"phone" if suffix == ".phn" else "word": read_segments(path, rate)}
        elif suffix == ".textgrid":
            tiers = read_textgrid(path)
        else:
            continue
        key = path.relative_to(folder).with_suffix("").as_posix().lower()
        found.setdefault(key, {}).update({k: spans for k in ("phone", "word") if (spans := named_tier(tiers, k))})
    if not found:
        raise ValueError(f"{folder}: not a folder with TextGrid, PHN or WRD files.")
    return found


def folder_records(ref: Path, hyp: Path, rate: int) -> dict[str, Any]:
    references, hypotheses, pairs = _label_files(ref, rate), _label_files(hyp, rate), []
    # A file matches by its path, by its name alone, or as TIMIT's ids do by its speaker and name.
    names: dict[str, list[str]] = {}
    for key in references:
        for name in {key, key.rpartition("/")[2], "_".join(key.split("/")[-2:]).rpartition("-")[2]}:
            names.setdefault(name, []).append(key)
    for key, tiers in hypotheses.items():
        if len(matches := [key] if key in references else names.get(key, [])) != 1:
            raise ValueError(f"{hyp / key}: {ref} has {'several files' if matches else 'no file'} of that name.")
        pairs.append((references[matches[0]], tiers))
    if len(pairs) < len(references):
        log.warning(f"{len(references) - len(pairs)} of the {len(references)} files of {ref} are not in {hyp}.")
    records = {
        f"{kind}s": record(both)
        for kind, record in (("phone", boundaries.phone_record), ("word", boundaries.word_record))
        if (both := [(a[kind], b[kind]) for a, b in pairs if kind in a and kind in b])
    }
    if not records:
        raise ValueError(f"{ref} and {hyp} have neither phone tiers nor word tiers in common.")
    return records
