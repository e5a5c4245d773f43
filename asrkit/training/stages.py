"""A run is a list of stages, and then its scores. A stage takes the recogniser so far and returns a better one."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from asrkit.console import lasting
from asrkit.data.corpora import SPLITS
from asrkit.decoding.search import Kind, check_name
from asrkit.files import suggest
from asrkit.loader import load
from asrkit.recognizer import Recognizer
from asrkit.settings import save_config
from asrkit.training import folder, processes
from asrkit.training.aligner import refine
from asrkit.training.configs import import_components
from asrkit.training.ctc import train_ctc
from asrkit.training.gmm import refit, train_monophones, train_triphones
from asrkit.training.hybrid import train_hybrid
from asrkit.training.results import provenance, write_results
from asrkit.training.run import Run
from asrkit.training.templates import train_templates
from asrkit.training.trainer import AFTER_TRAINING, check_options
from asrkit.training.tuning import tune_search
from asrkit.training.warps import prepare_warps

log = logging.getLogger(__name__)

STAGES: dict[str, Callable[[Run, Any], Recognizer]] = {
    "ctc": train_ctc,
    "gmm_mono": train_monophones,
    "gmm_labels": partial(train_monophones, name="gmm_labels"),
    "gmm_tri": train_triphones,
    "gmm_refit": refit,
    "hybrid": train_hybrid,
    "templates": train_templates,
    "tune": tune_search,
    "refine": refine,
}


def train(config: dict[str, Any]) -> None:
    started, main = time.monotonic(), processes.is_main(config["trainer"])
    _check(config)
    import_components(config)
    if config["run_dir"] is None and (not main or (config["trainer"]["devices"] != 1 and processes.started_together())):
        raise ValueError("Processes that a launcher starts find each other through the run's folder. Set run_dir=DIR.")
    home = folder.claim(config) if main else Path(str(config["run_dir"])).expanduser()
    started -= folder.earlier_seconds(home)
    finished, origin = (home / "results.json").exists(), provenance()
    if main and finished and (home / "report.html").exists() and config["report"]["audio"] == "auto":
        return log.info(f"{home} is finished already; its scores are in {home / 'results.json'}.")
    with processes.taking_part(home, main):
        try:
            processes.once(home / "config.yaml", lambda _: save_config(config, home), main)
            if not main:
                processes.wait_for(home / "corpus.json")
            with lasting():
                run = Run.prepare(config, home, main)
            log.info(f"Run directory: {home}")
            recognizer = _run_stages(run)
        except BaseException:
            if main:
                folder.release(home, time.monotonic() - started)
            raise
    if main and not finished:
        recognizer.save(home / "model.ckpt")
        write_results(run, recognizer, origin, started)
    if main:
        from asrkit.reports.page import write_report

        write_report(home, config, run.corpus, recognizer)
        log.info(f"Done in {time.monotonic() - started:.0f} s. See {home / 'report.html'}")
        log.info(f"To use the model: asrkit transcribe {home} AUDIO")


def _check(config: dict[str, Any]) -> None:
    if not config["stages"]:
        raise ValueError("experiment=finetune needs init_from=CHECKPOINT, a run directory or a Hugging Face id.")
    for name in config["stages"]:
        if name not in (*STAGES, "aligner"):
            raise ValueError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
    if "hybrid" in config["stages"] and (config["hybrid"]["gmm"] or config["hybrid"]["start"] != "gmm"):
        config["stages"] = [name for name in config["stages"] if not name.startswith("gmm")]
    if config.get("encoder") and (config.get("head") or {}).get("_target_") in (
        "asrkit.heads.GMM",
        "asrkit.heads.Templates",
    ):
        raise ValueError(f"{config['name']} trains no network, so it takes no encoder. Use a ctc or hybrid experiment.")
    if (head := config.get("head") or {}).get("_target_") == "asrkit.heads.GMM" and len(head) > 1:
        raise ValueError("A GMM's settings are under gmm and not head, such as gmm.mono.mixtures.")
    if config["decoder"]["name"]:
        kinds = {"ctc": Kind.CTC, "templates": Kind.TEMPLATES}
        check_name(config["decoder"]["name"], next((kinds[s] for s in config["stages"] if s in kinds), Kind.HMM))
    if config["report"]["audio"] not in ("auto", "embed", "link"):
        raise ValueError(f"report.audio must be auto, embed or link, not {config['report']['audio']!r}.")
    check_options(config["trainer"])


def _plan_aligner(run: Run) -> None:
    """The stage `aligner` stands for those that suit the corpus and the encoder."""
    config, corpus = run.config, run.corpus
    if not config["align"]["labels"]:
        corpus.train = [replace(u, phones=None, phone_spans=()) for u in corpus.train]
        corpus.dev, corpus.test = ([replace(u, phones=None) for u in split] for split in (corpus.dev, corpus.test))
    labelled = 2 * sum(bool(u.phone_spans) for u in corpus.train) > len(corpus.train)
    stages = ["gmm_labels" if labelled else "gmm_mono"]
    if config.get("encoder") or config["init_from"]:
        stages, config["hybrid"]["start"] = (["hybrid"], "labels") if labelled else (["gmm_mono", "hybrid"], "gmm")
    config["stages"] = [name for stage in config["stages"] for name in (stages if stage == "aligner" else [stage])]


def _run_stages(run: Run) -> Any:
    if "aligner" in run.config["stages"]:
        _plan_aligner(run)
    for split in SPLITS if run.config["lexicon"] in ("letters", "words") else ():  # They take the phones' place.
        setattr(run.corpus, split, [replace(u, phones=None, phone_spans=()) for u in getattr(run.corpus, split)])
        run.corpus.timit_labels = False
    prepare_warps(run)
    recognizer = None
    for name in run.config["stages"]:
        if name in AFTER_TRAINING and not run.is_main:
            break
        if not (result := run.folder / name / "model.ckpt").exists():
            torch.manual_seed(run.config["seed"])
            run.once(result, run.completed(STAGES[name](run, recognizer)).save)
        recognizer = load(result, run.device)
    return recognizer
