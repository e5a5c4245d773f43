"""TIMIT (Garofolo and others, 1993) in the LDC's layout, and the free sample of it in NLTK's."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asrkit.data.corpora.base import Corpus, children
from asrkit.files import read_lines
from asrkit.records import Span, Utterance
from asrkit.text.phones import TIMIT_61
from asrkit.tiers import read_segments

log = logging.getLogger(__name__)

SAMPLE_RATE = 16000
PART = "timit_part"
SIZES = {
    "dev": (400, 15_057),
    "core test": (192, 7_215),
    "complete test": (1344, None),
}  # Utterances, phones without q.
CORE_TEST_SPEAKERS = frozenset(
    "fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 mjdh0 mjln0 mjmp0 mklt0 mlll0 mlnt0 "
    "mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0".split()
)
DEV_SPEAKERS = frozenset(
    "fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0 fnmr0 frew0 fsem0 "
    "majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0 mjfc0 mjsw0 mmdb1 mmdm2 mmjr0 "
    "mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0 mteb0 mthc0 mwjg0".split()
)


def read_timit(root: Path, test_set: str = "core") -> Corpus:
    """The standard split of 3,696, 400 and 192 utterances. With `test_set="complete"`, the test set has all 1,344.

    The standard dev speakers are part of the complete test set, so its dev set is cut from train instead.
    """
    if test_set not in ("core", "complete"):
        raise ValueError(f"data.test_set must be core or complete, not {test_set!r}.")
    halves = children(root)
    while not {"train", "test"} <= halves.keys():
        if not (inner := halves.get("timit") or halves.get("data")):
            raise FileNotFoundError(f"{root}: no TRAIN and TEST folders. Set data.root to the TIMIT folder.")
        halves = children(inner)
    train, test = (
        [
            utterance
            for region in filter(Path.is_dir, children(halves[half]).values())
            for folder in filter(Path.is_dir, children(region).values())
            for utterance in _read_speaker(folder, folder.name.lower())
        ]
        for half in ("train", "test")
    )
    dev, expected = [], (3696, 0, 1344)
    if test_set == "core":
        dev, expected = [u for u in test if u.speaker in DEV_SPEAKERS], (3696, 400, 192)
        test = [u for u in test if u.speaker in CORE_TEST_SPEAKERS]
    if (found := (len(train), len(dev), len(test))) != expected:
        log.warning(f"{root}: this TIMIT is incomplete. Train, dev and test have {found} utterances, not {expected}.")
    dev, test = (
        [replace(u, extra={**(u.extra or {}), PART: name}) for u in us]
        for us, name in ((dev, "dev"), (test, f"{test_set} test"))
    )
    for name in (name for us in (dev, test) if found == expected and "incomplete" in (name := protocol_name(us) or "")):
        log.warning(f"{root}: {name}.")
    dictionary = children(halves["doc"]).get("timitdic.txt") if "doc" in halves else None
    return Corpus(train, dev, test, timit_labels=True, timit_dictionary=dictionary)


def protocol_name(utterances: Sequence[Utterance]) -> str | None:
    """If these are one of TIMIT's evaluation sets, which it is, and whether it has the standard counts."""
    parts = {(u.extra or {}).get(PART) for u in utterances}
    if len(parts) != 1 or (part := parts.pop()) not in SIZES:
        return None
    count, phones = len(utterances), sum(phone != "q" for u in utterances for phone in u.phones or ())
    if count == SIZES[part][0] and SIZES[part][1] in (None, phones):
        return f"TIMIT {part} set without SA sentences"
    usual = " and ".join(f"{size:,}" for size in SIZES[part] if size)
    return f"incomplete TIMIT {part} set ({count:,} utterances and {phones:,} phones, not {usual})"


def read_timit_sample(root: Path) -> Corpus:
    """Dialect regions 1 to 4 train, 5 is dev, and 6 to 8 are test. Only train keeps the SA sentences."""
    corpus = Corpus([], [], [], timit_labels=True, timit_dictionary=children(root).get("timitdic.txt"))
    for name, folder in children(root).items():
        if name.startswith("dr") and folder.is_dir():
            split = corpus.train if name < "dr5" else corpus.dev if name < "dr6" else corpus.test
            split += _read_speaker(folder, name.partition("-")[2], with_sa=split is corpus.train)
    return corpus


def _read_speaker(folder: Path, speaker: str, with_sa: bool = False) -> list[Utterance]:
    """Everyone reads the two SA sentences, so scoring them would reward a model for knowing their text."""
    files, utterances = children(folder), []
    for stem in sorted({name.partition(".")[0] for name in files if name.startswith(("si", "sx", "sa"))}):
        if stem.startswith("sa") and not with_sa:
            continue
        labels, words, text = (files.get(f"{stem}.{suffix}") for suffix in ("phn", "wrd", "txt"))
        if labels is None:
            raise FileNotFoundError(f"{folder}: {stem} has no PHN file.")
        sounds = [files[name] for suffix in ("wav", "sph", "wav.wav", "flac") if (name := f"{stem}.{suffix}") in files]
        spans = _read_spans(labels, TIMIT_61)
        utterances.append(
            Utterance(
                id=f"{speaker}_{stem}",
                audio=str(sounds[0] if sounds else folder / f"{stem}.wav"),
                text=" ".join(word for _, line in read_lines(text) for word in line.split()[2:]) if text else "",
                speaker=speaker,
                phones=tuple(span.label for span in spans),
                phone_spans=spans,
                word_spans=_read_spans(words) if words else (),
                extra={"sex": speaker[:1]},
                origin=str(labels),
            )
        )
    return utterances


def _read_spans(path: Path, labels: frozenset[str] | None = None) -> tuple[Span, ...]:
    spans = tuple(Span(span.label.lower(), span.start, span.end) for span in read_segments(path, SAMPLE_RATE))
    if labels and not labels.issuperset(span.label for span in spans):
        place, line = next((place, line) for place, line in read_lines(path) if line.lower().split()[2] not in labels)
        raise ValueError(f"{place}: {line.split()[2]!r} is not one of TIMIT's 61 labels.")
    return spans
