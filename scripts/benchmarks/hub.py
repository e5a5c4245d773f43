"""`asrkit transcribe facebook/wav2vec2-base-960h` on a folder against transformers' pipeline, each a whole process.

usage: hub.py CORPUS

The pipeline is handed samples, since it would need FFmpeg to read the files.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import header, ratio, row, run

from asrkit.data.corpora import read_utterances
from asrkit.scoring.errors import Scorer

NAME = "facebook/wav2vec2-base-960h"
PIPELINE = f"""
import pathlib, sys, soundfile, transformers
recognise = transformers.pipeline("automatic-speech-recognition", "{NAME}", device="cpu")
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    print(path.stem, recognise(soundfile.read(path, dtype="float32")[0])["text"])
"""

utterances = read_utterances(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    for index, u in enumerate(utterances):
        shutil.copy(u.audio, Path(folder, f"{index:06}{Path(u.audio).suffix}"))
    ours = [sys.executable, "-m", "asrkit", "transcribe", NAME, "--device", "cpu"]
    run([*ours, utterances[0].audio])  # Downloads the model, and fills the disk's cache.
    costs = {"transformers": run([sys.executable, "-c", PIPELINE, folder]), "asrkit": run([*ours, folder])}
    costs["asrkit --precision 32"] = run([*ours, folder, "--precision", "32"])
texts = {name: [line.partition(" ")[2].strip() for line in cost.result.splitlines()] for name, cost in costs.items()}
header(f"{len(utterances)} files", "WER", "Transcripts that differ", "Cost", "Speed")
for name, cost in costs.items():
    rate = Scorer().record(zip((u.text for u in utterances), texts[name]))["error_rate"]
    differing = sum(a.split() != b.split() for a, b in zip(texts[name], texts["transformers"]))
    row(name, f"{rate:.2f}%", differing, cost, ratio(cost, costs["transformers"]))
