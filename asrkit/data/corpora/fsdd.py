"""The Free Spoken Digit Dataset: files named `digit_speaker_take.wav`."""

import re
from pathlib import Path

from asrkit.data.corpora.base import Corpus
from asrkit.records import Utterance

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def read_fsdd(root: Path) -> Corpus:
    """Takes 0 to 4 are the corpus's own test set, and 5 to 9 are dev. Every speaker is in all three splits."""
    corpus = Corpus([], [], [])
    for path in sorted((root / "recordings").glob("[!.]*.wav")):
        if not (name := re.fullmatch(r"(\d)_(.+)_(\d+)", path.stem)):
            raise ValueError(f"{path}: expected a name such as 7_jackson_32.wav.")
        split = corpus.test if int(name[3]) < 5 else corpus.dev if int(name[3]) < 10 else corpus.train
        split.append(Utterance(path.stem, str(path), DIGITS[int(name[1])], name[2]))
    return corpus
