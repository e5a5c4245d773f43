"""The Free Spoken Digit Dataset: files named `digit_speaker_take.wav`."""

import re
from pathlib import Path

from asrkit.data.corpora.base import Corpus
from asrkit.files import suggest
from asrkit.records import Utterance

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def read_fsdd(root: Path, held_out: str | None = None) -> Corpus:
    """Takes 0 to 4 are the corpus's own test set, and 5 to 9 are dev. Every speaker is in all three splits.

    With `held_out`, the test set is instead that speaker's takes but for 5 to 9, and train and dev have none of them.
    """
    corpus = Corpus([], [], [])
    for path in sorted((root / "recordings").glob("[!.]*.wav")):
        if not (name := re.fullmatch(r"(\d)_(.+)_(\d+)", path.stem)):
            raise ValueError(f"{path}: expected a name such as 7_jackson_32.wav.")
        is_test, is_dev = name[2] == held_out if held_out else int(name[3]) < 5, 5 <= int(name[3]) < 10
        if is_test and is_dev:
            continue  # The experiments' settings were chosen on these.
        split = corpus.test if is_test else corpus.dev if is_dev else corpus.train
        split.append(Utterance(path.stem, str(path), DIGITS[int(name[1])], name[2]))
    if held_out and not corpus.test:
        raise ValueError(
            f"FSDD has no speaker {held_out!r}. {suggest(held_out, {str(u.speaker) for u in corpus.train})}"
        )
    return corpus
