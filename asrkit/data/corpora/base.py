"""The corpus record, and the dev set of a corpus that has none."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asrkit.records import Utterance

DEV_SHARE = 0.1
DEV_MOST = 2500  # Utterances. More would slow each epoch and tell no more.


@dataclass
class Corpus:
    """The three splits of a corpus.

    Attributes:
        lexicon: the corpus's own pronouncing dictionary.
        timit_labels: the phones are TIMIT's 61, to be folded for training and scoring.
        problems: the files that gave no utterance, and why.
    """

    train: list[Utterance]
    dev: list[Utterance]
    test: list[Utterance]
    lexicon: Path | None = None
    timit_labels: bool = False
    timit_dictionary: Path | None = None
    problems: list[str] = field(default_factory=list)


def hold_out(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Split into train and dev, giving dev a tenth of the utterances by whole speakers, whatever the run's seed.

    Utterances of no known speaker are grouped by recording. Those of a single speaker are split by utterance.
    """
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker or utterance.audio].append(utterance.id)
    members = list(groups.values()) if len(groups) > 1 else [[utterance.id] for utterance in utterances]
    if len(members) < 2:
        raise ValueError("One utterance cannot be split into train and dev. Give data.dev too.")
    members.sort(key=lambda ids: zlib.crc32(min(ids).encode()))
    wanted = min(DEV_MOST, max(1, DEV_SHARE * len(utterances)))
    held: set[str] = set()
    for ids in members:
        if len(held) + len(ids) / 2 <= wanted and len(held) + len(ids) < len(utterances) / 2:
            held.update(ids)
    smallest = min(members, key=len)
    held = held or set(smallest)
    return [u for u in utterances if u.id not in held], [u for u in utterances if u.id in held]


def children(folder: Path) -> dict[str, Path]:
    """A folder's entries by lower-case name, in order, without hidden ones."""
    return dict(sorted((path.name.lower(), path) for path in folder.iterdir() if not path.name.startswith(".")))
