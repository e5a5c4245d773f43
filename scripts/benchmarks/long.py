"""A corpus's utterances joined end to end, over and over, against the same utterances as separate files.

usage: long.py MODEL CORPUS
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import header, row, run
from rapidfuzz.distance import Levenshtein

import asrkit
from asrkit.data.corpora import read_utterances

model, utterances = asrkit.load(sys.argv[1], "cpu"), read_utterances(sys.argv[2])
waves = [asrkit.read_audio(u.audio, 16000, u.start, u.end).numpy() for u in utterances]
apart = [best for best, *_ in model.transcribe_all(utterances, times=True)]
header("Minutes", "WER, joined", "WER, separate", "Words timed within 50 ms: first, last tenth", "Cost")
for minutes in (6, 60):
    order, starts = [], [0.0]
    while starts[-1] < 60 * minutes:
        order.append(len(order) % len(waves))
        starts.append(starts[-1] + len(waves[order[-1]]) / 16000)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "long.flac"), np.concatenate([waves[i] for i in order]), 16000)
        cost = run([sys.executable, "-m", "asrkit", "transcribe", sys.argv[1], path, "--format=jsonl", "--device=cpu"])
    found = json.loads(cost.result)
    references = [model.reference(utterances[i]) for i in order]
    joined = model.scorer.record([(" ".join(references), found["text"])])["error_rate"]
    separate = model.scorer.record(zip(references, (apart[i].text for i in order)))["error_rate"]
    expected = [(w.label, start + (w.start + w.end) / 2) for i, start in zip(order, starts) for w in apart[i].words]
    got = [(w["label"], (w["start"] + w["end"]) / 2) for w in found["words"]]
    blocks = Levenshtein.opcodes([label for label, _ in expected], [label for label, _ in got]).as_matching_blocks()
    near = [abs(expected[m.a + k][1] - got[m.b + k][1]) < 0.05 for m in blocks for k in range(m.size)]
    tenths = [f"{100 * part.mean():.0f}%" for part in np.array_split(near, 10)]
    row(minutes, f"{joined:.2f}%", f"{separate:.2f}%", f"{tenths[0]}, {tenths[-1]}", cost)
