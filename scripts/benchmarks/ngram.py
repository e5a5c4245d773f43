"""Loading a 6-gram ARPA file of some text against KenLM, on one thread.

usage: ngram.py TEXT
"""

import os
import sys
import tempfile
from pathlib import Path

import kenlm
from common import header, measure, ratio, row

from asrkit import NgramLM
from asrkit.files import read_lines

with tempfile.TemporaryDirectory() as folder:
    os.environ["ASRKIT_CACHE"] = folder
    sentences, big, small = (
        [line for _, line in read_lines(sys.argv[1])],
        Path(folder, "6.arpa"),
        Path(folder, "2.arpa"),
    )
    NgramLM.estimate(sentences[100:], 6).to_arpa(big)
    NgramLM.estimate(sentences[:100], 2).to_arpa(small)
    NgramLM.from_arpa(small)  # Compiles the parser.
    quiet = kenlm.Config()
    quiet.show_progress = False
    theirs = measure(lambda: kenlm.Model(str(big), quiet), 0, warm=False)
    header("Load", "Cost", "Speed against KenLM")
    row("KenLM", theirs, "")
    for name in ("asrkit, first", "asrkit, later"):
        ours = measure(lambda: NgramLM.from_arpa(big), 0, warm=False)
        row(name, ours, ratio(ours, theirs))
    count = sum(ours.result.counts)
    gap = max(abs(ours.result.score(line) - theirs.result.score(line)) for line in sentences[:100])
    print(
        f"\n{count:,} n-grams at {sum(a.nbytes for a in ours.result.table) / count:.1f} bytes; scores within {gap:.0e}"
    )
