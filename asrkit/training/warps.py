"""The GMM that finds speakers' warps, which every run stores, and the warps of a run that trains with them."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asrkit.adaptation.speakers import SECONDS
from asrkit.adaptation.vtln import Tracts
from asrkit.console import track
from asrkit.data.batching import read_some
from asrkit.data.corpora import SPLITS
from asrkit.files import write_text
from asrkit.records import Utterance
from asrkit.training.run import Run

log = logging.getLogger(__name__)

FITTED_SECONDS, FITTED_SPEAKERS = 600, 40


def _speaker(u: Utterance) -> str:
    return u.speaker or u.id


def _by_speaker(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    groups = defaultdict(list)
    for u in utterances:
        groups[_speaker(u)].append(u)
    return groups


def prepare_warps(run: Run) -> None:
    """A model to start from keeps its own GMM, so that its warps keep their meaning."""
    run.vtln = bool(run.config["vtln"] or (run.source and run.source.vtln))
    frontend = (run.source.model.config["frontend"] if run.source else {}) | (run.config.get("frontend") or {})
    if frontend["_target_"].endswith(".Waveform"):
        if run.vtln or run.config["augment"]["tract_warp"]:
            raise ValueError("vtln=true and augment.tract_warp need a front end over filters, such as logmel or mfcc.")
        return
    rate, groups = frontend.get("sample_rate", 16000), list(_by_speaker(run.corpus.train).values())

    def write(path: Path) -> None:
        some = groups[:: 1 + (len(groups) - 1) // FITTED_SPEAKERS]
        waves = [read_some(group, rate, min(30, FITTED_SECONDS / len(some))) for group in some]
        tracts, warps = (run.source and run.source.tracts) or Tracts.fit(waves, rate), {}
        for split in SPLITS if run.vtln and tracts else ():
            speakers = track(list(_by_speaker(getattr(run.corpus, split)).items()), "Finding warps")
            warps[split] = {name: tracts.warp(read_some(group, rate, SECONDS)) for name, group in speakers}  # type: ignore[union-attr]
        write_text(path, json.dumps({"table": tracts and tracts.table.tolist(), "warps": warps}))

    stored = json.loads(run.once(run.folder / "warps.json", write).read_bytes())
    run.tracts = stored["table"] and Tracts(np.array(stored["table"], np.float32), rate)
    for split, warps in stored["warps"].items():
        setattr(run.corpus, split, [replace(u, warp=warps[_speaker(u)]) for u in getattr(run.corpus, split)])
        if warps:
            log.info(f"The {split} speakers' warps run from {min(warps.values()):.2f} to {max(warps.values()):.2f}")
