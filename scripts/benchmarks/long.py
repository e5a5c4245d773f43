"""A corpus's utterances joined end to end, over and over, against the same utterances as separate files.

usage: long.py transcribe|align MODEL CORPUS
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import header, row, run
from rapidfuzz.distance import Levenshtein

import asrkit
from asrkit.data.corpora import read_utterances

command, source, corpus = sys.argv[1:]
model, utterances = asrkit.load(source, "cpu"), read_utterances(corpus)
waves = [asrkit.read_audio(u.audio, 16000, u.start, u.end).numpy() for u in utterances]
references = [model.language.normalizer(u.text) for u in utterances]
apart = [
    (model.align(w, text) if command == "align" else model.transcribe(w)).words for w, text in zip(waves, references)
]
header("Minutes", "WER, joined", "WER, separate", "Starts and ends within 20 ms: all, first tenth, last tenth", "Cost")
for minutes in (6, 60):
    order, starts = [], [0.0]
    while starts[-1] < 60 * minutes:
        order.append(len(order) % len(waves))
        starts.append(starts[-1] + len(waves[order[-1]]) / 16000)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(Path(folder, "long.flac"), np.concatenate([waves[i] for i in order]), 16000)
        Path(folder, "long.txt").write_text(text := " ".join(references[i] for i in order))
        options = "--format=ctm", "--device=cpu", f"--out={folder}/out"
        cost = run([sys.executable, "-m", "asrkit", command, source, folder, *options])
        lines = map(str.split, Path(folder, "out", "long.ctm").read_text().splitlines())
        got = [asrkit.Span(word, float(start), float(start) + float(length)) for _, _, start, length, word, _ in lines]
    expected = [word.moved(start) for i, start in zip(order, starts) for word in apart[i]]
    labels = [[word.label for word in words] for words in (got, expected)]
    rates = (f"{model.scorer.record([(text, ' '.join(words))])['error_rate']:.2f}%" for words in labels)
    pairs = [
        (got[m.a + k], expected[m.b + k])
        for m in Levenshtein.opcodes(*labels).as_matching_blocks()
        for k in range(m.size)
    ]
    near = np.array([max(abs(a.start - b.start), abs(a.end - b.end)) < 0.0205 for a, b in pairs])
    tenths = np.array_split(near, 10)
    row(minutes, *rates, ", ".join(f"{100 * part.mean():.1f}%" for part in (near, tenths[0], tenths[-1])), cost)
