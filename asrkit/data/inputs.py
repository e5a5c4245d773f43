"""What users hand to `transcribe`: audio files, folders, manifests and corpus splits."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.data.corpora import READERS, read_utterances
from asrkit.data.folder import audio_files
from asrkit.data.manifest import file_ids
from asrkit.files import StrPath
from asrkit.records import Utterance

MANIFEST_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz")


def read_inputs(inputs: Sequence[str], root: StrPath | None = None) -> list[Utterance]:
    """Utterances in the order given. A missing audio file is no error yet, so that the others are still done."""
    items: list[Utterance | str] = []
    for name in inputs:
        if Path(name).is_dir():
            items += audio_files(name)
        elif name.lower().endswith(MANIFEST_SUFFIXES) or (":" in name and name.partition(":")[0] in READERS):
            items += read_utterances(name, root, need_text=False)
        else:
            items.append(name)
    ids = iter(file_ids([item for item in items if isinstance(item, str)]))
    utterances = [Utterance(next(ids), item) if isinstance(item, str) else item for item in items]
    seen: dict[str, Utterance] = {}
    for u in utterances:
        if ((first := seen.setdefault(u.id, u)).audio, first.start) != (u.audio, u.start):
            raise ValueError(f"{first.origin or first.audio} and {u.origin or u.audio} both have the id {u.id}.")
    return utterances
