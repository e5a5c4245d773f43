"""What users hand to `transcribe`: audio files, folders, manifests and corpus splits."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.data.corpora import READERS, read_utterances
from asrkit.data.formats import is_listed
from asrkit.data.formats.folder import audio_files
from asrkit.data.formats.rows import file_ids
from asrkit.files import StrPath
from asrkit.records import Utterance


def read_inputs(inputs: Sequence[str], root: StrPath | None = None) -> list[Utterance]:
    """Utterances in the order given. A missing audio file is no error yet, so that the others are still done."""
    items: list[Utterance | str] = []
    for name in inputs:
        if is_listed(Path(name)) or (":" in name and name.partition(":")[0] in READERS):
            items += read_utterances(name, root, need_text=False)
        elif Path(name).is_dir():
            items += audio_files(name)
        else:
            items.append(name)
    ids = iter(file_ids([item for item in items if isinstance(item, str)]))
    utterances = [Utterance(next(ids), item) if isinstance(item, str) else item for item in items]
    seen: dict[str, Utterance] = {}
    for u in utterances:
        if ((first := seen.setdefault(u.id, u)).audio, first.start, first.channel) != (u.audio, u.start, u.channel):
            raise ValueError(f"{first.origin or first.audio} and {u.origin or u.audio} both have the id {u.id}.")
    return utterances
