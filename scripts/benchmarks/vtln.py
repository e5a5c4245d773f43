"""Monophones trained on adults and tested on children, with and without VTLN.

usage: vtln.py SPEECHOCEAN762 FOLDER [dev]    The first folder holds {adults,children}_{train,dev,test}.jsonl.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from common import header, row

import asrkit
from asrkit.data.formats import read_manifest
from asrkit.evaluation import evaluate
from asrkit.scoring.errors import paired_p
from asrkit.text.normalize import TextNormalizer

root, folder, split = Path(sys.argv[1]), Path(sys.argv[2]), (sys.argv[3:] or ["test"])[0]
groups = {who: [root / f"{who}_{part}.jsonl" for part in ("train", "dev", "test")] for who in ("children", "adults")}
prompts = {TextNormalizer()(u.text) for paths in groups.values() for path in paths for u in read_manifest(path)}
asrkit.NgramLM.estimate(sorted(prompts), 1).to_arpa(folder / "prompts.arpa")
for name in ("false", "true"):
    options = [
        "experiment=gmm_mono",
        "data=custom",
        f"data.root={root}",
        "data.train=adults_train.jsonl",
        "data.dev=adults_dev.jsonl",
    ]
    options += [f"lm={folder}/prompts.arpa", f"vtln={name}", f"run_dir={folder / name}", "resume=true"]
    subprocess.run([sys.executable, "-m", "asrkit", "train", *options], stdout=sys.stderr, check=True)

plain = asrkit.load(folder / "false")
systems = {
    "No VTLN": plain,
    "`--vtln`": plain.using(vtln=True),
    "Trained with `vtln=true`": asrkit.load(folder / "true"),
}
header("System", "Children's WER", "Adults' WER")
baselines = {}
for name, system in systems.items():
    cells = []
    for who in groups:
        found = evaluate(system, read_manifest(root / f"{who}_{split}.jsonl"))
        counts = system.scorer.counts(zip(found.references.values(), found.hypotheses.values()))
        errors, before = (mine := counts[:, :3].sum(1)), baselines.setdefault(who, mine)
        change = f" ({errors.sum() / before.sum() - 1:+.0%}, p = {np.round(paired_p(errors, before, counts[:, 3]), 4)})"
        cells.append(f"{found.record['error_rate']:.1f}" + change * (errors is not before))
    row(name, *cells)
