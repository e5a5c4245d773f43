"""Monophones trained on adults, or on the men alone, and tested on children, with and without VTLN.

usage: vtln.py SPEECHOCEAN762 FOLDER    The first holds train/spk2gender and {adults,children}_{train,dev,test}.jsonl.
"""

import json
import subprocess
import sys
from pathlib import Path

from common import header, row

import asrkit
from asrkit.data.formats import read_manifest
from asrkit.evaluation import evaluate
from asrkit.scoring.errors import paired_p
from asrkit.text.normalize import TextNormalizer

root, folder, groups = Path(sys.argv[1]), Path(sys.argv[2]).absolute(), ("children", "adults")
sets = {
    f"{who}_{part}": read_manifest(root / f"{who}_{part}.jsonl") for who in groups for part in ("train", "dev", "test")
}
prompts = {TextNormalizer()(u.text) for utterances in sets.values() for u in utterances}
asrkit.NgramLM.estimate(sorted(prompts), 1).to_arpa(folder / "prompts.arpa")
sexes = dict(map(str.split, (root / "train/spk2gender").read_text().splitlines()))
men = [
    {"audio": u.audio, "text": u.text, "speaker": u.speaker} for u in sets["adults_train"] if sexes[u.speaker] == "m"
]
(folder / "men.jsonl").write_text("".join(json.dumps(line) + "\n" for line in men))


def trained(name: str, *own: str) -> asrkit.Recognizer:
    options = ["experiment=gmm_mono", "data=custom", f"data.root={root}", "data.dev=adults_dev.jsonl", *own]
    options += [f"lm={folder}/prompts.arpa", f"run_dir={folder / name}", "resume=true"]
    subprocess.run([sys.executable, "-m", "asrkit", "train", *options], stdout=sys.stderr, check=True)
    return asrkit.load(folder / name)


plain, normalised = (trained(flag, "data.train=adults_train.jsonl", f"vtln={flag}") for flag in ("false", "true"))
male, baselines = trained("men", f"data.train={folder}/men.jsonl"), {}
systems = [
    ("Adults", "no", plain),
    ("Adults", "`--vtln`", plain.using(vtln=True)),
    ("Adults", "`vtln=true`", normalised),
]
header("Trained on", "VTLN", "Children's WER", "Adults' WER")
for speakers, how, system in [*systems, ("Men", "no", male), ("Men", "`--vtln`", male.using(vtln=True))]:
    cells = []
    for who in groups:
        found = evaluate(system, sets[f"{who}_test"])
        counts = system.scorer.counts(zip(found.references.values(), found.hypotheses.values()))
        errors = counts[:, :3].sum(1)
        before = baselines.setdefault((speakers, who), errors)
        change = f" ({errors.sum() / before.sum() - 1:+.0%}, p = {paired_p(errors, before, counts[:, 3]):.2g})"
        cells.append(f"{found.record['error_rate']:.1f}" + change * (errors is not before))
    row(speakers, how, *cells)
