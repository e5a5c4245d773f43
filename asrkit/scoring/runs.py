"""Finished runs, read back from their folders and set side by side."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.files import some
from asrkit.scoring.errors import Scorer, interval, paired_p
from asrkit.scoring.transcripts import read_scored
from asrkit.settings import RUN_FORMAT, flattened, read_config, steers_results
from asrkit.text.normalize import TextNormalizer

log = logging.getLogger(__name__)


def read_results(folder: Path) -> dict[str, Any]:
    try:
        results = json.loads((path := folder / "results.json").read_bytes())
    except FileNotFoundError:
        raise FileNotFoundError(f"{folder}: not a finished run; it has no results.json.") from None
    except ValueError as error:
        raise ValueError(f"{path}: not JSON ({error}).") from None
    if not isinstance(results, dict) or results.get("format") != RUN_FORMAT:
        raise ValueError(f"{path}: not the results of a run at format {RUN_FORMAT}.")
    return results


def scored_texts(folder: Path, split: str, metric: str) -> tuple[Scorer, dict[str, tuple[str, str]]]:
    """Each utterance's reference and hypothesis. They are stored as scored, so this scorer changes nothing."""
    references, hypotheses = (read_scored(folder / f"{split}.{kind}.txt") for kind in ("ref", "hyp"))
    scorer = Scorer(metric, normalizer=TextNormalizer(False, False))
    return scorer, {key: (text, hypotheses.get(key, "")) for key, text in sorted(references.items())}


def finished(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder of runs, such as a sweep's or a recipe's, stands for the finished ones in it."""
    for path in paths:
        configs = (
            () if (path / "config.yaml").exists() else [*path.glob("*/config.yaml"), *path.glob("*/*/config.yaml")]
        )
        inside = sorted(
            (config.parent for config in configs),
            key=lambda run: (run.parent, run.name.zfill(9 * run.name.isdecimal())),
        )
        done = [run for run in inside if (run / "results.json").exists()]
        if waiting := [str(run) for run in inside if run not in done]:
            log.warning(f"{len(waiting)} runs are not finished, and are left out: {some(waiting)}")
        yield from done or [path]


@dataclass
class System:
    """Runs that differ only in their seed. `errors` is (runs, utterances)."""

    name: str
    runs: list[Path]
    record: dict[str, Any]
    references: list[tuple[str, str]]
    errors: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of(cls, name: str, runs: Sequence[Path], split: str) -> "System":
        counts, references = [], []
        for run in runs:
            if not isinstance(record := read_results(run).get(split, {}), dict) or not record.get("reference_tokens"):
                raise ValueError(f"{run} has no {split} score. Choose another --split.")
            scorer, texts = scored_texts(run, split, record["metric"])
            counts.append(scorer.counts(texts.values()))
            references.append([(key, reference) for key, (reference, _) in texts.items()])
            if references[-1] != references[0]:
                raise ValueError(f"{runs[0]} and {run} have the same settings, but other {split} transcripts.")
        return cls(name, list(runs), record, references[0], np.stack(counts)[..., :3].sum(2), counts[0][:, 3])

    @property
    def rates(self) -> np.ndarray:
        return 100 * self.errors.sum(1) / self.tokens.sum()

    def cells(self, first: "System") -> dict[str, str]:
        """The interval and the test resample the utterances, with each one's errors averaged over the seeds."""
        errors, paired = (
            self.errors.mean(0),
            self is not first
            and (self.record["metric"], self.references) == (first.record["metric"], first.references),
        )
        p = paired_p(errors, first.errors.mean(0), self.tokens) if paired else 1
        return {
            "Seeds": str(len(self.runs)),
            self.record["metric"].upper(): f"{self.rates.mean():.2f}"
            + (f" ± {self.rates.std(ddof=1):.2f}" if len(self.runs) > 1 else ""),
            "95% interval": "{:.2f} to {:.2f}".format(*interval(errors, self.tokens)),
            "Against the first": f"{self.rates.mean() - first.rates.mean():+.2f}"
            if paired
            else ""
            if self is first
            else "not comparable",
            "p": ("<0.001" if p < 0.001 else f"{p:.3f}") if paired else "",
        }


def by_settings(runs: Sequence[Path]) -> Mapping[str, list[Path]]:
    """Runs grouped by all their settings but the seed, under names that tell the groups apart."""
    groups, seen = defaultdict[tuple[str, int], list[Path]](list), Counter[tuple[str, Any]]()
    for run in {run.resolve(): run for run in runs}.values():
        read_results(run)
        config = {key: value for key, value in flattened(read_config(run)) if value is not None}
        telling = ["name", *["data.root"] * (config.get("data.name") == "custom")]
        seed = config.pop("seed", None)
        settings = json.dumps({k: v for k, v in config.items() if k in telling or steers_results(k)}, sort_keys=True)
        groups[settings, seen[settings, seed]].append(run)  # A repeat of one seed is a row of its own.
        seen[settings, seed] += 1
    configs, named = [json.loads(settings) for settings, _ in groups], dict[str, list[Path]]()
    for config, members in zip(configs, groups.values()):
        alike = [other for other in configs if other["name"] == config["name"]]
        keys = sorted({key for other in alike for key in {*other, *config} if other.get(key) != config.get(key)})
        name = " ".join([str(config["name"]), *(f"{key}={config.get(key)}" for key in keys)])
        named[name if len(keys) <= 2 and name not in named else some(map(str, members), 1)] = members
    return named
