"""Runs recipes/timit, a few steps a stage, on a generated tree of TIMIT's size and layout. Its scores mean nothing.

usage: timit_tree.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from asrkit.data.corpora.timit import CORE_TEST_SPEAKERS, DEV_SPEAKERS
from asrkit.text.phones import TIMIT_61

folder, rng, labels = Path(sys.argv[1]), np.random.default_rng(0), sorted(TIMIT_61)
tested = [*sorted(CORE_TEST_SPEAKERS | DEV_SPEAKERS), *(f"fo{n:03}" for n in range(94))]
for half, speakers in {"TRAIN": [f"mt{n:03}" for n in range(462)], "TEST": tested}.items():
    for number, speaker in enumerate(speakers):
        (home := folder / "TIMIT" / half / f"DR{1 + number % 8}" / speaker.upper()).mkdir(parents=True, exist_ok=True)
        for stem in ["SA1", "SA2", *(f"SI{n}" for n in range(3)), *(f"SX{n}" for n in range(5))]:
            phones = [labels.index("h#"), *rng.choice(61, 2), labels.index("h#")]  # Each is a tone of 50 ms.
            wave = np.sin(np.repeat(phones, 800) * np.arange(3200) / 25) / 4 + rng.normal(0, 0.01, 3200)
            soundfile.write(home / f"{stem}.WAV", wave, 16000, "PCM_16", format="NIST")
            (home / f"{stem}.PHN").write_text(
                "".join(f"{800 * n} {800 * n + 800} {labels[p]}\n" for n, p in enumerate(phones))
            )
            (home / f"{stem}.WRD").write_text("800 2400 oh\n")
            (home / f"{stem}.TXT").write_text("0 3200 Oh.\n")

brief = [f"gmm.{stage}.iterations=2" for stage in ("mono", "tri", "labels")] + [
    "align.svm=false",
    "align.error_iterations=1",
]
brief += [
    "data.epochs=1",
    "trainer.max_steps=2",
    "data.hours=0.03",
    "decoder.lm_weight=5",
    "decoder.bonus=0",
    "decoder.beam=4",
]
recipe = Path(__file__).parents[2] / "recipes" / "timit" / "run.py"
sys.exit(subprocess.run([sys.executable, recipe, "--out", folder / "runs", f"data.root={folder}", *brief]).returncode)
