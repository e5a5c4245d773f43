"""CPU time to train on AN4 and align it, against the Montreal Forced Aligner's default `train`.

usage: mfa.py MFA_BIN

That is stopped once it has used five times asrkit's CPU time.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import header, row, run

from asrkit.data.corpora import load_corpus
from asrkit.text.lexicon import Lexicon

corpus = load_corpus("an4")
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for u in corpus.train + corpus.dev + corpus.test:
        (speaker := folder / "corpus" / str(u.speaker)).mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(u.audio, speaker)).with_suffix(".lab").write_text(u.text.lower())
    entries = Lexicon.read(corpus.lexicon).entries()
    (words := folder / "words.dict").write_text("".join(f"{w.lower()}\t{' '.join(said)}\n" for w, said, _ in entries))
    options = (
        "experiment=align",
        "data=custom",
        f"data.train={folder}/corpus",
        f"lexicon={words}",
        f"run_dir={folder}/run",
    )
    ours = run([sys.executable, "-m", "asrkit", "train", *options])
    budget = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"PATH": f"{sys.argv[1]}:{os.environ['PATH']}", "MFA_ROOT_DIR": f"{folder}/mfa"}
    line = [
        "mfa",
        "train",
        folder / "corpus",
        words,
        folder / "model.zip",
        "--output_directory",
        folder / "out",
        "-j",
        "1",
    ]
    peer, used, peak = subprocess.Popen(line, env=environment, start_new_session=True, stdout=sys.stderr), 0.0, 0.0
    while peer.poll() is None and used < 5 * budget:
        try:
            family = [parent := psutil.Process(peer.pid), *parent.children(recursive=True)]
            used = sum(sum(process.cpu_times()[:4]) for process in family)
            peak = max(peak, sum(process.memory_info().rss for process in family) / 2**20)
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.5)
    state = "stopped unfinished" if peer.poll() is None else "failed" if peer.returncode else "finished"
    if peer.poll() is None:
        os.killpg(peer.pid, signal.SIGKILL)
        peer.wait()
    header("Train and align AN4", "CPU seconds", "Peak memory")
    row(
        f"asrkit, {len(list(folder.glob('run/alignments/**/*.TextGrid')))} TextGrids",
        f"{budget:.0f}",
        f"{ours.megabytes:,.0f} MB",
    )
    row(f"Montreal Forced Aligner, {state}", f"{used:.0f}", f"{peak:,.0f} MB")
