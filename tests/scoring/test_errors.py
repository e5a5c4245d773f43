import re
import shutil
import subprocess

import jiwer
import numpy as np
import pytest

from asrkit.scoring.errors import Scorer
from asrkit.scoring.transcripts import read_transcripts

RNG = np.random.default_rng(0)
REFERENCES = [" ".join(RNG.choice(list("abcdefghijklmnop"), RNG.integers(1, 12))) for _ in range(300)]
HYPOTHESES = [
    " ".join(RNG.choice([w, "x", "", f"{w} y"], p=[0.85, 0.05, 0.05, 0.05]) for w in r.split()) for r in REFERENCES
]
RECORD = Scorer().record(zip(REFERENCES, HYPOTHESES))


def test_the_rate_is_jiwers():
    assert RECORD["error_rate"] == pytest.approx(100 * jiwer.wer(REFERENCES, HYPOTHESES))


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sctk")
def test_the_rate_is_sclites(tmp_path):
    for name, texts in (("ref", REFERENCES), ("hyp", HYPOTHESES)):
        (tmp_path / name).write_text("".join(f"{text} (s_{index})\n" for index, text in enumerate(texts)))
    line = "sctk sclite -r ref trn -h hyp trn -i rm -o dtl stdout".split()
    report = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout
    assert RECORD["error_rate"] == pytest.approx(float(re.search(r"Total Error += +([\d.]+)", report)[1]), abs=0.1)
    assert [text for text, _ in read_transcripts(tmp_path / "ref").values()] == REFERENCES


def test_the_interval_is_that_of_a_plain_bootstrap():
    drawn = Scorer().counts(zip(REFERENCES, HYPOTHESES))[RNG.integers(300, size=(4000, 300))].sum(1)
    assert RECORD["ci95"] == pytest.approx(np.percentile(100 * drawn[:, :3].sum(1) / drawn[:, 3], [2.5, 97.5]), abs=0.3)


def test_empty_references_are_scored():
    record = Scorer().record([("a b", "a b"), ("", "c")])
    assert (record["insertions"], record["reference_tokens"], record["error_rate"]) == (1, 2, 50)
    assert Scorer().record([("", "c")])["error_rate"] is None


def test_phones_are_folded_and_characters_counted_without_spaces():
    assert Scorer("per", "timit39").counts([("h# q ix zh", "pau ih sh")]).tolist() == [[0, 0, 0, 3]]
    assert Scorer("cer").counts([("今天 很好", "今天很坏")]).tolist() == [[1, 0, 0, 4]]
