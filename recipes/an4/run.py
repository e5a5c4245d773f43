"""Trains each system on AN4, or goes on where it stopped, and prints the table of results.

usage: python recipes/an4/run.py [OVERRIDES...]
"""

import json
import subprocess
import sys
from pathlib import Path

from asrkit.data.corpora import load_corpus

FLAT = f"lm={load_corpus('an4').lexicon.with_suffix('.lm')}"  # The corpus's own unigram, as in Kaldi's recipe.
SYSTEMS = {"gmm_mono": [FLAT], "gmm_tri": [FLAT], "hybrid_bilstm": [FLAT], "ctc_bilstm": [], "ctc_conformer": []}

rows = ["| System | Dev WER | Test WER (95% interval) | Minutes |", "|---|---|---|---|"]
for name, options in SYSTEMS.items():
    folder = Path("runs", "an4", name)
    settings = f"experiment={name}", "data=an4", f"run_dir={folder}", "resume=true", *options, *sys.argv[1:]
    if status := subprocess.run([sys.executable, "-m", "asrkit", "train", *settings], stdout=sys.stderr).returncode:
        sys.exit(status)
    results = json.loads((folder / "results.json").read_text())
    dev, test = results["dev"], results["test"]
    interval = "{:.1f} to {:.1f}".format(*test["ci95"])
    rows.append(
        f"| {name} | {dev['error_rate']:.1f} | {test['error_rate']:.1f} ({interval}) | {results['seconds'] / 60:.1f} |"
    )
print("\n".join(rows))
