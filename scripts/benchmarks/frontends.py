"""Every front end under the same small model on AN4: its best-path error, and its speed.

usage: frontends.py FOLDER [NAME...]    With names, those are trained and no table is printed.
"""

import subprocess
import sys
from pathlib import Path

import torch
from common import header, measure, row

import asrkit
from asrkit.data.batching import pad, read_some
from asrkit.data.corpora import load_corpus
from asrkit.scoring.runs import System, read_results

MODEL = "data=an4 stages=[ctc] data.epochs=22 data.batch_seconds=20 optimizer.lr=0.006 encoder.hidden_dim=80"
MODEL += " encoder.num_layers=2 encoder.channels=16 encoder.dropout=0.1 resume=true"
CHOICES = {name: f"frontend={name}" for name in ("logmel", "learned", "mfcc", "cepstrum", "lpc", "arma")}
CHOICES["pitch"] = "frontend=logmel frontend.pitch=true"

folder, names = Path(sys.argv[1]), sys.argv[2:]
for name in names or CHOICES:
    if not (folder / name / "results.json").exists():
        options = [*MODEL.split(), *CHOICES[name].split(), f"run_dir={folder / name}"]
        subprocess.run([sys.executable, "-m", "asrkit", "train", *options], stdout=sys.stderr, check=True)
if not names:
    waves, lengths = pad(read_some(load_corpus("an4").dev, 16000, 100))
    header("Front end", "Dev WER", "Test WER (95% interval)", "p against `logmel`", "Minutes", "An hour of audio")
    for name in CHOICES:
        cells = System.of(name, [folder / name], "test").cells(System.of("", [folder / "logmel"], "test"))
        frontend, results = asrkit.load(folder / name, "cpu").model.frontend, read_results(folder / name)
        with torch.no_grad():
            cost = measure(lambda frontend=frontend: frontend(waves, lengths))
        hour = cost._replace(seconds=cost.seconds * 3600 * 16000 / int(lengths.sum()))
        scores = (
            f"{results['dev']['error_rate']:.1f}",
            f"{cells['WER']} ({cells['95% interval']})",
            cells["p"] * (name != "logmel"),
        )
        row(f"`{CHOICES[name].split()[-1]}`", *scores, f"{results['seconds'] / 60:.1f}", hour)
