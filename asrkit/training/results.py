"""The end of a run: its scores, the texts behind them, and where they came from."""

import json
import logging
import platform
import subprocess
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from asrkit.console import track
from asrkit.decoding.search import Kind, kind_of
from asrkit.evaluation import evaluate
from asrkit.files import write_text
from asrkit.recognizer import Recognizer
from asrkit.scoring.errors import describe
from asrkit.settings import RUN_FORMAT
from asrkit.training.aligner import align_corpus
from asrkit.training.run import Run

log = logging.getLogger(__name__)


def _commit() -> str | None:
    """Of asrkit's checkout, or of the git URL that pip installed it from."""
    if ((root := Path(__file__).resolve().parents[2]) / ".git").exists():
        with suppress(OSError):
            line = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(line, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(metadata.distribution("asrkit").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def provenance() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("asrkit", "torch", "lightning", "numba", "numpy")}
    return {
        "versions": versions | {"python": platform.python_version()},
        "commit": _commit(),
        "threads": torch.get_num_threads(),
    }


def write_results(run: Run, recognizer: Recognizer, origin: dict[str, Any], started: float) -> None:
    results: dict[str, Any] = {"format": RUN_FORMAT}
    searches = {"_greedy": recognizer.using(search="greedy")} if kind_of(recognizer.model.head) == Kind.CTC else {}
    for split in ("dev", "test"):
        if not (utterances := getattr(run.corpus, split)):
            continue
        evaluation = None
        for suffix, system in (searches | {"": recognizer}).items():
            if not (evaluation and recognizer.settings.name == "greedy"):
                evaluation = evaluate(system, utterances, lambda items: track(items, "Scoring"))
            faults = [
                f"{u.name}: {evaluation.unreadable[u.id]}"
                for u in utterances
                if u.id in evaluation.unreadable and u.duration
            ]
            run.report(f"{len(faults)} {split} utterances are scored as if nothing was recognised", faults)
            results[split + suffix] = evaluation.record
            for kind, texts in (("ref", evaluation.references), ("hyp", evaluation.hypotheses)):
                lines = "".join(f"{key} {system.scorer.written(text)}".rstrip() + "\n" for key, text in texts.items())
                write_text(run.folder / f"{split}{suffix}.{kind}.txt", lines)
            print(f"{split + suffix:<12}{describe(evaluation.record)}", flush=True)
    if "refine" in run.config["stages"]:
        results["boundaries"] = align_corpus(run, recognizer)
    results |= origin | {"seconds": round(time.monotonic() - started, 1)}
    write_text(run.folder / "results.json", json.dumps(results, indent=2) + "\n")
