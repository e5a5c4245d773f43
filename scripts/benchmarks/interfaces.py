"""Every command and public function on a one-second clip, on a usual input and on ten times that.

usage: interfaces.py CTC_RUN HMM_RUN CORPUS [PART...]    The parts are cold, commands, functions, report and million.

A command's time is the whole process's. Cold means with no compiled kernels, as after an install.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import count, cycle
from pathlib import Path

import numpy as np
import soundfile
import torch
from common import header, measure, row, run

import asrkit
from asrkit.data.audio import seconds_of
from asrkit.data.corpora import Corpus, read_utterances
from asrkit.settings import read_config

ctc, hmm, corpus, *parts = sys.argv[1:]
work, numbers, utterances = Path(tempfile.mkdtemp()), count(), read_utterances(corpus)
ASRKIT, QUIET = [sys.executable, "-m", "asrkit"], {"stderr": subprocess.DEVNULL}
SPEECH = torch.cat([asrkit.read_audio(u.audio) for u in utterances[:200]])


def new(suffix: str = "") -> Path:
    return work / f"{next(numbers)}{suffix}"


def written(suffix: str, lines: object) -> Path:
    with (path := new(suffix)).open("w") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    return path


def clip(seconds: float) -> Path:
    soundfile.write(path := new(".wav"), SPEECH[4000 : 4000 + int(16000 * seconds)], 16000)
    return path


def manifest(size: int, **fields: float) -> Path:
    rows = (
        {"id": f"u{n}", "audio": u.audio, "text": u.text, "speaker": f"{u.speaker}-{n // len(utterances)}"}
        for n, u in zip(range(size), cycle(utterances))
    )
    return written(".jsonl", (json.dumps(line | fields) for line in rows))


def text(words: int, seed: int, ids: bool) -> Path:
    """Lines of 20 words from a Zipf distribution. Two seeds differ in a tenth of them."""
    draws = [np.random.default_rng(s).zipf(1.2, (max(1, words // 20), 20)) % 50_000 for s in (0, seed)]
    lines = np.where(np.random.default_rng(seed).random(draws[0].shape) < 0.1, draws[1], draws[0])
    return written(".txt", (f"u{n} " * ids + " ".join(f"w{word}" for word in line) for n, line in enumerate(lines)))


ONE = written(".jsonl", [json.dumps({"audio": str(clip(1)), "text": utterances[0].text.split()[0]})])
SETS = ONE, manifest(100), manifest(1000)
TRAIN = ["train", "data=custom", f"data.dev={ONE}"]
COMMANDS = {
    "`transcribe`, CTC": lambda n: ["transcribe", ctc, SETS[n]],
    "`transcribe`, HMM": lambda n: ["transcribe", hmm, SETS[n]],
    "`transcribe --num-words 1:20`, CTC": lambda n: ["transcribe", ctc, SETS[n], "--num-words", "1:20"],
    "`evaluate --vtln`, CTC": lambda n: ["evaluate", ctc, SETS[n], "--vtln"],
    "`align`, HMM": lambda n: ["align", hmm, SETS[n], "--out", new()],
    "`features`": lambda n: ["features", SETS[n], "--out", new()],
    "`inspect`": lambda n: ["inspect", SETS[n]],
    "`train`, one CTC epoch": lambda n: [*TRAIN, f"data.train={SETS[n]}", "data.epochs=1", f"run_dir={new()}"],
    "`plot`: 1, 4 and 40 s": lambda n: ["plot", clip((1, 4, 40)[n]), "--out", new(".png")],
    "`score`: 20, 50,000 and 500,000 words": lambda n: [
        "score",
        *(text((20, 50_000, 500_000)[n], s, True) for s in (1, 2)),
    ],
    "`lm`: 20, 500,000 and 5 million words": lambda n: [
        "lm",
        text((20, 500_000, 5_000_000)[n], 1, False),
        "--out",
        new(".arpa"),
    ],
    "`compare`: 1, 2 and 20 runs": lambda n: ["compare", *copies((1, 2, 20)[n])],
}


def copies(size: int) -> list[Path]:
    for seed, folder in enumerate(folders := [new() for _ in range(size)]):
        folder.mkdir()
        for path in [*Path(ctc).glob("*.txt"), Path(ctc, "results.json"), Path(ctc, "config.yaml")]:
            (folder / path.name).write_text(path.read_text().replace("warmup: 0.1", f"warmup: {seed}"))
    return folders


def functions(size: int) -> dict[str, object]:
    wave, frames, path = SPEECH[: 16000 * size], 33 * size, clip(size)
    scores, targets = (
        torch.randn(1, frames, len(tokens)).mul(4).log_softmax(-1),
        torch.randint(1, len(tokens), (1, frames // 4)),
    )
    words, lengths, x = (
        aligner.transcribe(wave).text or utterances[0].text,
        torch.tensor([len(wave)]),
        torch.randn(1, 100 * size, 40),
    )
    calls = {
        "read_audio": lambda: asrkit.read_audio(path),
        "transcribe": lambda: model.transcribe(wave),
        "align": lambda: aligner.align(wave, words),
        "ctc_loss": lambda: asrkit.ctc_loss(scores.transpose(0, 1), targets, [frames], [frames // 4]),
        "forced_align": lambda: asrkit.forced_align(scores, targets),
        "BeamSearch": partial(asrkit.BeamSearch(tokens), scores),
        "NgramLM.score": lambda: aligner.language.lm.score(words),
        "cepstral_pitch": lambda: asrkit.frontends.cepstral_pitch(wave, 16000),
    }
    calls |= {n: partial(getattr(asrkit.frontends, n)(), wave[None], lengths) for n in ("LogMel", "MFCC")}
    return calls | {
        n: partial(getattr(asrkit.encoders, n)(40).eval(), x, torch.tensor([100 * size]))
        for n in ("BiLSTM", "Conformer")
    }


if "cold" in parts or not parts:
    header("On a one-second clip", "Cold", "Warm")
    row('`python -c "import torch"`', "", min(run([sys.executable, "-c", "import torch"]) for _ in range(3)))
    for name in (name for name in COMMANDS if name.startswith(("`transcribe", "`align", "`lm", "`train"))):
        bare = os.environ | {"NUMBA_CACHE_DIR": str(new())}
        row(name.partition(": ")[0], *(run([*ASRKIT, *COMMANDS[name](0)], env=bare, **QUIET) for _ in range(2)))
if "commands" in parts or not parts:
    header("Command", "One second", "100 utterances", "1,000 utterances")
    for name, arguments in COMMANDS.items():
        row(name, *(run([*ASRKIT, *arguments(n)], **QUIET) for n in range(3)))
if "functions" in parts or not parts:
    model, aligner = asrkit.load(ctc), asrkit.load(hmm)
    tokens = model.language.tokenizer.tokens
    header("Function", "1 s", "4 s", "40 s")
    with torch.no_grad():
        for name, calls in zip((sizes := [functions(size) for size in (1, 4, 40)])[0], zip(*map(dict.values, sizes))):
            row(f"`{name}`", *(measure(call, 0.2) for call in calls))
if "report" in parts or not parts:
    (folder,), many = copies(1), read_utterances(str(manifest(3000)))
    for kind, seed in (("ref", 1), ("hyp", 2)):
        text(60_000, seed, True).replace(folder / f"test.{kind}.txt")
    many, config = (
        [replace(u, duration=seconds_of(u)) for u in many],
        read_config(folder) | {"report": {"audio": "embed"}},
    )
    recognizer, start = asrkit.load(ctc), time.perf_counter()
    import_module("asrkit.reports.page").write_report(folder, config, Corpus([], [], many), recognizer)
    size = (folder / "report.html").stat().st_size / 1e6
    print(f"\nThe report of 3,000 utterances of 20 words: {time.perf_counter() - start:.1f} s, {size:.1f} MB")
if "million" in parts or not parts:
    line = [
        *ASRKIT,
        *TRAIN,
        f"data.train={manifest(1_000_000, duration=7.0)}",
        "trainer.max_steps=1",
        f"run_dir={new()}",
    ]
    start, process = time.perf_counter(), subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
    next(message for message in process.stderr if " epoch 1" in message)
    print(f"\nA million lines: the first step is done after {time.perf_counter() - start:.0f} s")
    process.kill()
