"""Corpora by name. Every reader yields `Utterance` records, so nothing above knows a corpus's layout."""

import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asrkit.data.corpora.an4 import read_an4
from asrkit.data.corpora.base import Corpus, hold_out
from asrkit.data.corpora.download import ARCHIVES, download
from asrkit.data.corpora.fsdd import read_fsdd
from asrkit.data.corpora.librispeech import Parts, listed, read_librispeech
from asrkit.data.corpora.synthetic import read_synthetic
from asrkit.data.corpora.timit import read_timit, read_timit_sample
from asrkit.data.formats import is_listed, read_manifest
from asrkit.data.formats.folder import read_folder
from asrkit.files import StrPath, cache_dir, suggest
from asrkit.records import Utterance

log = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")


def _read_mini_librispeech(
    root: Path, train: Parts = "train-clean-5", dev: Parts = None, test: Parts = "dev-clean-2"
) -> Corpus:
    return read_librispeech(root, train, dev, test)


def _read_custom(root: Path, train: str | None = None, dev: str | None = None, test: str | None = None) -> Corpus:
    if not train:
        raise ValueError(
            "data=custom needs data.train=, a manifest, a table or a folder; data.dev and data.test are optional."
        )
    corpus = Corpus([], [], [])
    for split, path in zip(SPLITS, (train, dev, test)):
        if path and (path := str(path)).partition(":")[0] in READERS and ":" in path:
            setattr(corpus, split, read_utterances(path))
        elif path:
            setattr(
                corpus,
                split,
                read_utterances(
                    str(root / Path(path).expanduser()), root if root != Path() else None, problems=corpus.problems
                ),
            )
    return corpus


READERS: dict[str, Callable[..., Corpus]] = {
    "an4": read_an4,
    "custom": _read_custom,
    "fsdd": read_fsdd,
    "librispeech": read_librispeech,
    "mini_librispeech": _read_mini_librispeech,
    "synthetic": read_synthetic,
    "timit": read_timit,
    "timit_sample": read_timit_sample,
}


def load_corpus(name: str, root: StrPath | None = None, **options: Any) -> Corpus:
    """Read a corpus, downloading it if it is open and absent, and cut a dev set from train if it has none.

    `root` defaults to `$ASRKIT_DATA/<name>`, and `options` go to the corpus's reader.
    """
    if name not in READERS:
        raise ValueError(f"There is no corpus {name!r}. {suggest(name, READERS)}")
    home = Path(os.environ.get("ASRKIT_DATA") or cache_dir() / "data")
    folder = Path(root or ("." if name == "custom" else home / name)).expanduser()
    folder = folder if name == "custom" else folder.absolute()
    try:
        arguments = inspect.signature(READERS[name]).bind(folder, **options)
    except TypeError as error:
        raise ValueError(f"data={name}: {error}.") from None
    arguments.apply_defaults()
    if name in ARCHIVES and not (folder.is_dir() and any(folder.iterdir())):
        download(ARCHIVES[name], folder)
    elif name.endswith("librispeech"):
        for part in (part for split in SPLITS for part in listed(arguments.arguments[split])):
            if part in ARCHIVES and not ((folder / part).is_dir() or (folder / "LibriSpeech" / part).is_dir()):
                download(ARCHIVES[part], folder / "LibriSpeech" / part)
    if name != "synthetic" and not folder.is_dir():
        raise FileNotFoundError(f"{folder}: no such folder. Say where {name} is with data.root=DIR or --root DIR.")
    corpus = READERS[name](folder, **options)
    if not (corpus.train or corpus.dev or corpus.test):
        raise ValueError(f"{folder}: no {name} recordings here.")
    if corpus.train and not corpus.dev:
        corpus.train, corpus.dev = hold_out(corpus.train)
    return corpus


def read_utterances(
    source: str,
    root: StrPath | None = None,
    need_text: bool = True,
    problems: list[str] | None = None,
    strict: bool = True,
) -> list[Utterance]:
    """The utterances of any listing, of a folder, or of a known corpus and split such as `timit:test`.

    A folder's files that give no utterance are added to `problems`, or else named in a warning. A listing's
    first bad row is an error if `strict`, and otherwise they all go to `problems` too.
    """
    name, _, split = source.partition(":")
    if (path := Path(source).expanduser()).is_file() or (path.is_dir() and is_listed(path)):
        return read_manifest(path, need_text, root, None if strict else problems)
    if path.is_dir():
        utterances, faults = read_folder(path)
        if not utterances and strict:
            raise ValueError(f"{source} has no audio with a transcript. {faults[0]}")
        if problems is not None:
            problems += faults
        elif faults:
            log.warning("\n  ".join([f"{len(faults)} files of {source} are left out:", *faults]))
        return utterances
    if name not in READERS and split not in SPLITS:
        raise FileNotFoundError(f"{source}: not a manifest or a folder, nor a corpus and split such as an4:test.")
    if name == "librispeech":  # Its folders are splits too, and only the one that is asked for has to be there.
        part = inspect.signature(read_librispeech).parameters[split].default if split in SPLITS else split
        return load_corpus(name, root, train=None, dev=None, test=part).test
    if (name, split) == ("timit", "complete"):
        return load_corpus(name, root, test_set="complete").test
    if split not in SPLITS:
        raise ValueError(f"{source}: name a split, as in {name}:test. {suggest(split, SPLITS)}")
    return getattr(load_corpus(name, root), split)
