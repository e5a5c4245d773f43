"""Carnegie Mellon's AN4: spelled names, numbers and dates."""

from pathlib import Path

from asrkit.data.corpora.base import Corpus
from asrkit.files import read_lines
from asrkit.records import Utterance
from asrkit.scoring.transcripts import read_transcripts


def read_an4(root: Path) -> Corpus:
    return Corpus(_read_split(root, "train"), [], _read_split(root, "test"), lexicon=root / "etc" / "an4.dic")


def _read_split(root: Path, split: str) -> list[Utterance]:
    transcripts, utterances = read_transcripts(root / "etc" / f"an4_{split}.transcription"), []
    for place, name in read_lines(root / "etc" / f"an4_{split}.fileids"):
        wave, sphere = (root / "wav" / f"{name}.{suffix}" for suffix in ("wav", "sph"))
        if wave.stem not in transcripts:
            raise ValueError(f"{place}: {wave.stem} has no transcript.")
        text, origin = transcripts[wave.stem]
        audio = sphere if sphere.exists() else wave
        utterances.append(Utterance(wave.stem, str(audio), text, wave.parent.name, origin=origin))
    return utterances
