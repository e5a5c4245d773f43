"""One run: its config, its folder and its checked corpus."""

import hashlib
import json
import logging
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.adaptation.vtln import Tracts
from asrkit.data.corpora import SPLITS, Corpus, load_corpus
from asrkit.data.durations import scan
from asrkit.data.formats import read_manifest
from asrkit.data.pauses import LONG_SECONDS
from asrkit.data.strings import write_strings
from asrkit.files import some, write_text
from asrkit.loader import restore
from asrkit.model import Model
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.text.ngram import NgramLM
from asrkit.training import processes

log = logging.getLogger(__name__)

SHOWN = 10  # Problems named on the console; problems.txt has them all.
LONGEST_TRAINED = 600
_NOT_FOR_READERS = ("epochs", "batch_seconds", "max_seconds", "workers", "hours", "timit_set", "timit_folded")


@dataclass
class Run:
    config: dict[str, Any]
    folder: Path
    corpus: Corpus
    is_main: bool = True
    problems: list[str] = field(default_factory=list)
    too_long: list[Utterance] = field(default_factory=list)
    tracts: Tracts | None = None
    vtln: bool = False

    @classmethod
    def prepare(cls, config: dict[str, Any], folder: Path, is_main: bool) -> "Run":
        """Read the corpus and check its audio. Dev and test utterances are reported but never left out."""
        if not 0 < config["data"]["max_seconds"] <= LONGEST_TRAINED:
            raise ValueError(f"data.max_seconds must be above 0 and at most {LONGEST_TRAINED}. Cut long recordings up.")
        corpus = load_corpus(**{key: value for key, value in config["data"].items() if key not in _NOT_FOR_READERS})
        run, digest = cls(config, folder, corpus, is_main), hashlib.sha256()
        run.report(f"{len(corpus.problems)} files give no utterance, and are left out", corpus.problems)
        for split in SPLITS:
            digest.update("".join(f"{split}{u.id}{u.text}{u.phones}{u.start}" for u in getattr(corpus, split)).encode())

        def measure(path: Path) -> None:
            found = {split: scan(getattr(corpus, split), f"Checking {split}") for split in SPLITS}
            write_text(path, json.dumps({"digest": digest.hexdigest(), **found}))

        scanned = json.loads(run.once(folder / "corpus.json", measure).read_bytes())
        if scanned["digest"] != digest.hexdigest():
            raise ValueError(f"{folder} cannot be resumed: its corpus's utterances or transcripts have changed.")
        for split in SPLITS:
            setattr(corpus, split, run._measured(split, scanned[split]))
        if hours := config["data"]["hours"]:
            corpus.train = _sample(corpus.train, 3600 * hours)
        if not run.corpus.train:
            hint = " Give segments with start and end. `asrkit align` with a pretrained model finds their times."
            raise ValueError("No training utterance is usable." + hint * bool(run.too_long))
        heard = {(u.audio, u.start, u.channel) for u in run.corpus.train}
        for split in SPLITS[1:]:
            if shared := [u.id for u in getattr(run.corpus, split) if (u.audio, u.start, u.channel) in heard]:
                log.warning(
                    f"{len(shared)} {split} utterances are also in train, which flatters the score: {some(shared)}"
                )
        sizes = [(s, len(us), sum(u.seconds for u in us) / 60) for s in SPLITS if (us := getattr(run.corpus, s))]
        log.info("; ".join(f"{split}: {count:,} utterances, {minutes:.1f} min" for split, count, minutes in sizes))
        return run

    @property
    def device(self) -> str | None:
        """For `load`."""
        return "cpu" if self.config["trainer"]["accelerator"] == "cpu" else None

    @cached_property
    def source(self) -> Recognizer | None:
        """The model of `init_from`."""
        return restore(self.config["init_from"]) if self.config["init_from"] else None

    @cached_property
    def short_dev(self) -> list[Utterance]:
        """The dev utterances that can be taken whole, which are those that steer training and tuning."""
        limit = max(LONG_SECONDS, self.config["data"]["max_seconds"])
        if not (short := [u for u in self.corpus.dev if u.seconds <= limit]):
            raise ValueError(f"Every dev recording lasts more than {limit:g} s. Give data.dev shorter segments.")
        long = [u.name for u in self.corpus.dev if u.seconds > limit]
        self.report(f"{len(long)} dev recordings last more than {limit:g} s, and count only in the final score", long)
        return short

    @cached_property
    def given_lm(self) -> NgramLM | None:
        return NgramLM.from_arpa(self.config["lm"]) if self.config["lm"] else None

    def completed(self, recognizer: Recognizer) -> Recognizer:
        """With what every model learns from its corpus, whichever stage made it."""
        recognizer.model.config["segment_seconds"] = float(np.percentile([u.seconds for u in self.corpus.train], 98))
        recognizer.tracts, recognizer.vtln = self.tracts, self.vtln
        return recognizer

    def strings(self, split: str) -> list[Utterance]:
        """With `join_words`, a split's single words joined into strings, which teach pauses and the bonus."""
        single = [u for u in getattr(self.corpus, split) if u.duration and len(u.text.split()) == 1]
        if not (self.config["join_words"] and single):
            return []
        options = self.config["frontend"].get("sample_rate", 16000), (2, 6), self.config["seed"]
        path = self.once(
            self.folder / "strings" / f"{split}.jsonl",
            lambda path: write_strings(path, single * self.config["join_words"], *options, varied=split == "train"),
        )
        warps = {u.speaker: u.warp for u in single}
        return [replace(u, warp=warps[u.speaker]) for u in read_manifest(path)] if path.stat().st_size else []

    def _measured(self, split: str, durations: list[float | str]) -> list[Utterance]:
        utterances, limit = getattr(self.corpus, split), self.config["data"]["max_seconds"]
        kept, faults = [], []
        for u, found in zip(utterances, durations):
            if split == "train" and not isinstance(found, str) and found > limit:
                self.too_long.append(replace(u, duration=found))
                found = f"it lasts {found:.0f} s, past data.max_seconds={limit}"
            if isinstance(found, str):
                faults.append(f"{u.name}: {found}")
                kept += [replace(u, duration=None)] * (split != "train")
            else:
                kept.append(u if u.duration == found else replace(u, duration=found))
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

    def fitting(self, utterances: Sequence[Utterance], model: Model, needed: Iterable[int]) -> list[Utterance]:
        """The training utterances that give the model at least the frames that their transcripts need."""
        samples = torch.tensor([round(u.seconds * model.sample_rate) for u in utterances])
        counts = zip(needed, model.output_lengths(samples).tolist())

        def check(u: Utterance) -> None:
            least, frames = next(counts)
            if least > frames:
                raise ValueError(
                    f"the transcript is too long: it needs {least} frames, and {u.seconds:.2f} s gives {frames}"
                )

        return self.usable(utterances, check)

    def once(self, path: Path, make: Callable[[Path], Any]) -> Path:
        return processes.once(path, make, self.is_main)

    def report(self, summary: str, details: Sequence[str]) -> None:
        """Warn once, and keep the whole list in the run's problems.txt."""
        if self.is_main and details and (entry := "\n  ".join([f"{summary}:", *details])) not in self.problems:
            self.problems.append(entry)
            write_text(self.folder / "problems.txt", "\n".join(self.problems) + "\n")
            rest = [f"and {len(details) - SHOWN} more in {self.folder / 'problems.txt'}"] * (len(details) > SHOWN)
            log.warning("\n  ".join([f"{summary}:", *details[:SHOWN], *rest]))


def _sample(utterances: Sequence[Utterance], seconds: float) -> list[Utterance]:
    """As if at random, but the same whatever the seed, and a smaller sample is part of a larger one."""
    order = np.argsort([zlib.crc32(u.id.encode()) for u in utterances], kind="stable")
    return [utterances[i] for i in np.sort(order[np.cumsum([utterances[i].seconds for i in order]) <= seconds])]
