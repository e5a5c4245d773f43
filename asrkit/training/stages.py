"""A run is a list of stages, and then its scores. A stage takes the recogniser so far and returns a better one."""

import json
import logging
import os
import time
from collections.abc import Callable
from typing import Any

import torch

from asrkit.console import track
from asrkit.decoding.search import CTC_SEARCHES, check_name
from asrkit.evaluation import evaluate
from asrkit.files import suggest, write_text
from asrkit.recognizer import Recognizer, load
from asrkit.scoring.errors import describe
from asrkit.training.configs import import_components
from asrkit.training.ctc import train_ctc
from asrkit.training.gmm import train_monophones, train_triphones
from asrkit.training.hybrid import train_hybrid
from asrkit.training.run import Run, claim_folder, save_config
from asrkit.training.trainer import check_options
from asrkit.training.tuning import tune_search

log = logging.getLogger(__name__)

RUN_FORMAT = 1
STAGES: dict[str, Callable[[Run, Any], Recognizer]] = {
    "ctc": train_ctc,
    "gmm_mono": train_monophones,
    "gmm_tri": train_triphones,
    "hybrid": train_hybrid,
    "tune": tune_search,
}


def train(config: dict[str, Any], job: int | None = None) -> None:
    started = time.monotonic()
    if job is not None:
        config["run_dir"] = os.path.join(config["run_dir"], str(job))
    for name in config["stages"]:
        if name not in STAGES:
            raise ValueError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    if "hybrid" in config["stages"] and (config["hybrid"]["gmm"] or config["hybrid"]["start"] != "gmm"):
        config["stages"] = [name for name in config["stages"] if not name.startswith("gmm")]
    if config["decoder"]["name"]:
        check_name(config["decoder"]["name"], "ctc" not in config["stages"])
    check_options(config["trainer"])
    import_components(config)
    run = Run.prepare(config, claim_folder(config))
    log.info(f"Run directory: {run.folder}")
    save_config(config, run.folder)
    recognizer = None
    for name in config["stages"]:
        if not (result := run.folder / name / "model.ckpt").exists():
            torch.manual_seed(config["seed"])
            STAGES[name](run, recognizer).save(result)
        recognizer = load(result, "cpu" if config["trainer"]["accelerator"] == "cpu" else None)
    assert recognizer is not None
    recognizer.save(run.folder / "model.ckpt")
    _score(run, recognizer, started)


def _score(run: Run, recognizer: Recognizer, started: float) -> None:
    results: dict[str, Any] = {"format": RUN_FORMAT}
    searches = {"": recognizer}
    if recognizer.settings.name in CTC_SEARCHES:
        searches = {"_greedy": recognizer.using(search="greedy")} | searches
    for split in ("dev", "test"):
        if not (utterances := getattr(run.corpus, split)):
            continue
        for suffix, system in searches.items():
            evaluation = evaluate(system, utterances, lambda items: track(items, "Scoring"))
            results[split + suffix] = evaluation.record
            for kind, texts in (("ref", evaluation.references), ("hyp", evaluation.hypotheses)):
                lines = "".join(f"{key} {text}".rstrip() + "\n" for key, text in texts.items())
                write_text(run.folder / f"{split}{suffix}.{kind}.txt", lines)
            print(f"{split + suffix:<12}{describe(evaluation.record)}", flush=True)
    results["seconds"] = round(time.monotonic() - started, 1)
    write_text(run.folder / "results.json", json.dumps(results, indent=2) + "\n")
    log.info(f"Done in {results['seconds']:.0f} s. To use the model: asrkit transcribe {run.folder} AUDIO")
