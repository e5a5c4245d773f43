"""One run: its config, its folder and its checked corpus."""

import itertools
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch.utilities import rank_zero_only

from asrkit.console import track
from asrkit.data.audio import audio_seconds
from asrkit.data.corpora import SPLITS, Corpus, load_corpus
from asrkit.files import some, write_text
from asrkit.model import Model
from asrkit.records import Utterance
from asrkit.text.ngram import NgramLM

log = logging.getLogger(__name__)

SHOWN = 10  # Problems named on the console; problems.txt has them all.
SCANNED = 50_000  # In a larger split, the durations that a manifest gives are trusted.
_NOT_FOR_READERS = ("epochs", "batch_seconds", "max_seconds", "workers", "timit_set")


@dataclass
class Run:
    config: dict[str, Any]
    folder: Path
    corpus: Corpus
    problems: list[str] = field(default_factory=list)

    @classmethod
    def prepare(cls, config: dict[str, Any], folder: Path) -> "Run":
        """Read the corpus and check its audio. Dev and test utterances are reported but never left out."""
        run = cls(config, folder, load_corpus(**{k: v for k, v in config["data"].items() if k not in _NOT_FOR_READERS}))
        for split in SPLITS:
            setattr(run.corpus, split, run._measured(split))
        if not run.corpus.train:
            raise ValueError("No training utterance is usable.")
        heard = {(u.audio, u.start) for u in run.corpus.train}
        for split in SPLITS[1:]:
            if shared := [u.id for u in getattr(run.corpus, split) if (u.audio, u.start) in heard]:
                log.warning(
                    f"{len(shared)} {split} utterances are also in train, which flatters the score: {some(shared)}"
                )
        sizes = [(s, len(us), sum(u.seconds for u in us) / 60) for s in SPLITS if (us := getattr(run.corpus, s))]
        log.info("; ".join(f"{split}: {count:,} utterances, {minutes:.1f} min" for split, count, minutes in sizes))
        return run

    @property
    def is_main(self) -> bool:
        return rank_zero_only.rank == 0

    @cached_property
    def given_lm(self) -> NgramLM | None:
        return NgramLM.from_arpa(self.config["lm"]) if self.config["lm"] else None

    def _measured(self, split: str) -> list[Utterance]:
        utterances, limit = getattr(self.corpus, split), self.config["data"]["max_seconds"]
        kept, faults = [], []
        for u in track(utterances, f"Checking {split}"):
            try:
                if not (u.duration and len(utterances) > SCANNED):
                    u = replace(u, duration=audio_seconds(u.audio, u.start, u.end))
                if split == "train" and u.seconds > limit:
                    raise ValueError(f"it lasts {u.seconds:.0f} s, past data.max_seconds={limit}")
            except (OSError, ValueError) as error:
                faults.append(f"{u.name}: {error}")
                if split == "train":
                    continue
            kept.append(u)
        outcome = "are left out" if split == "train" else "will be scored as if nothing was recognised"
        self.report(f"{len(faults)} of {len(utterances)} {split} utterances have unusable audio and {outcome}", faults)
        return kept

    def usable(self, utterances: Sequence[Utterance], check: Callable[[Utterance], Any]) -> list[Utterance]:
        """The training utterances for which `check` raises no ValueError. The others are reported."""
        kept, faults = [], []
        for utterance in utterances:
            try:
                check(utterance)
                kept.append(utterance)
            except ValueError as error:
                faults.append(f"{utterance.name}: {error}")
        self.report(
            f"{len(faults)} of {len(utterances)} train utterances have unusable transcripts and are left out", faults
        )
        if not kept:
            raise ValueError("No training utterance is usable.")
        return kept

    def fitting(
        self, utterances: Sequence[Utterance], model: Model, needed: Callable[[Utterance], int]
    ) -> list[Utterance]:
        """The training utterances that give the model at least the frames that their transcripts need."""
        samples = torch.tensor([round(u.seconds * model.sample_rate) for u in utterances])
        frames = dict(zip((u.id for u in utterances), model.output_lengths(samples).tolist()))

        def check(u: Utterance) -> None:
            if (least := needed(u)) > frames[u.id]:
                raise ValueError(
                    f"the transcript is too long: it needs {least} frames, and {u.seconds:.2f} s gives {frames[u.id]}"
                )

        return self.usable(utterances, check)

    def once(self, path: Path, make: Callable[[Path], Any]) -> Path:
        """Have the main process write a file, unless an earlier attempt did, while any others wait for it."""
        parent = os.getppid()
        if self.is_main and not path.exists():
            make(path)
        while not path.exists():
            if os.getppid() != parent:
                sys.exit(1)
            time.sleep(0.2)
        return path

    def report(self, summary: str, details: Sequence[str]) -> None:
        """Warn once, and keep the whole list in the run's problems.txt."""
        if details and (entry := "\n  ".join([f"{summary}:", *details])) not in self.problems:
            self.problems.append(entry)
            write_text(self.folder / "problems.txt", "\n".join(self.problems) + "\n")
            rest = [f"and {len(details) - SHOWN} more in {self.folder / 'problems.txt'}"] * (len(details) > SHOWN)
            log.warning("\n  ".join([f"{summary}:", *details[:SHOWN], *rest]))


def claim_folder(config: dict[str, Any]) -> Path:
    """The run's folder: a new one under `runs/`, an empty `run_dir`, or with `resume` the same run's."""
    if config["run_dir"] is None:
        if config["resume"]:
            raise ValueError("resume=true needs run_dir=DIR, the run to continue.")
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{config['name']}-{config['data']['name']}"
        for attempt in itertools.count():
            try:
                (folder := Path("runs", f"{stem}-{attempt}" if attempt else stem)).mkdir(parents=True)
                return folder
            except FileExistsError:
                continue
    folder = Path(str(config["run_dir"])).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    if not any(path for path in folder.iterdir() if path.name != "problems.txt" and not path.name.startswith(".")):
        return folder
    if not (config["resume"] and (folder / "config.yaml").is_file()):
        hint = "Add resume=true to continue that run, or choose" if (folder / "config.yaml").is_file() else "Choose"
        raise FileExistsError(f"{folder} is not empty. {hint} another run_dir.")
    return folder


def save_config(config: dict[str, Any], folder: Path) -> None:
    write_text(folder / "config.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
