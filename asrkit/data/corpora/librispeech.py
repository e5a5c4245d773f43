"""LibriSpeech (Panayotov and others, 2015) and its subsets."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.data.corpora.base import Corpus
from asrkit.records import Utterance
from asrkit.scoring.transcripts import read_transcripts

Parts = str | Sequence[str] | None


def read_librispeech(
    root: Path, train: Parts = "train-clean-100", dev: Parts = "dev-clean", test: Parts = "test-clean"
) -> Corpus:
    """Each split is one or more of the folders in `root` or `root/LibriSpeech`."""
    root = root / "LibriSpeech" if (root / "LibriSpeech").is_dir() else root
    return Corpus(_read_parts(root, train), _read_parts(root, dev), _read_parts(root, test))


def listed(parts: Parts) -> list[str]:
    return [parts] if isinstance(parts, str) else list(parts or ())


def _read_parts(root: Path, parts: Parts) -> list[Utterance]:
    utterances = []
    for part in listed(parts):
        if not (chapters := sorted((root / part).glob("*/*/[!.]*.trans.txt"))):
            raise FileNotFoundError(f"{root / part}: no LibriSpeech transcripts here.")
        for chapter in chapters:
            for key, (text, place) in read_transcripts(chapter).items():
                audio = str(chapter.with_name(f"{key}.flac"))
                utterances.append(Utterance(key, audio, text, key.partition("-")[0], origin=place))
    return utterances
