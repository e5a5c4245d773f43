import gzip
import os
from itertools import product

import numpy as np
import pytest

from asrkit import NgramLM
from asrkit.text import ngram

RNG = np.random.default_rng(0)
TEXT = [[f"w{k}" for k in RNG.zipf(1.6, RNG.integers(1, 9)) % 60] for _ in range(1500)]
ARPA = "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n-0.5\ta\t-0.25\n-0.75\tb\n\n"
ARPA += "\\2-grams:\n-0.125\t<s> a\n-0.375\ta b\n\n\\end\\\n"


def loaded(tmp_path, text):
    (tmp_path / "a.arpa").write_bytes(text if isinstance(text, bytes) else text.encode())
    return NgramLM.from_arpa(tmp_path / "a.arpa")


@pytest.mark.parametrize("text, order", [(TEXT, 1), (TEXT, 4), (TEXT[:2], 3), ([["w1"]], 5)])
def test_every_context_sums_to_one(text, order):
    lm = NgramLM.estimate(text, order)
    for context in [[], *product(["w1", "w2", "new"], repeat=3), *text[:10]]:
        total = sum(10 ** lm.word_scores([*context, word], eos=False)[-1] for word in lm.words if word != "<s>")
        assert total == pytest.approx(1, abs=1e-5)


def test_a_bigram_worked_by_hand():
    lm = NgramLM.estimate(["a b", "a a"], 2)  # The discounts fall back to 0.5 and 1.
    unigram = (1 - 0.5) / 5 + (1 + 0.5 + 1) / 5 / 4  # b follows one word, and a and </s> two each.
    assert 10 ** lm.word_scores("a b")[1] == pytest.approx((1 - 0.5) / 3 + 1.5 / 3 * unigram)


def test_kenlm_reads_what_is_written_and_agrees(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    lm = NgramLM.estimate(TEXT[:1000], 4)
    lm.to_arpa(tmp_path / "a.arpa.gz")
    lm.to_arpa(tmp_path / "a.arpa")
    peer, again, held = kenlm.Model(str(tmp_path / "a.arpa")), NgramLM.from_arpa(tmp_path / "a.arpa.gz"), TEXT[1000:]
    expected = [peer.score(" ".join(words)) for words in held]
    assert [again.score(words) for words in held] == pytest.approx(expected, abs=1e-4)
    assert lm.perplexity(held) == pytest.approx(10 ** (-sum(expected) / sum(len(words) + 1 for words in held)), 1e-5)


@pytest.mark.parametrize("name", ["test.arpa", "test_nounk.arpa"])
def test_kenlms_own_files_score_as_in_kenlm(samples, name):
    path = samples / "formats" / "arpa" / name
    peer, lm = pytest.importorskip("kenlm").Model(str(path)), NgramLM.from_arpa(path)
    known = [
        "looking on a little more loin",
        "also would consider higher looking",
        "looking on a little the biarritz x",
    ]
    for sentence in known + [" ".join(RNG.choice([*lm.vocabulary, "x"], 6)) for _ in range(200)]:
        assert lm.score(sentence) == pytest.approx(peer.score(sentence), abs=1e-4)


@pytest.mark.parametrize(
    "name, words, expected",
    [("input.arpa", "a b", -1.89388), ("input.arpa", "b b b a", -25.7384), ("turtle.ug.lm", "BACKWARD", -3.2148)],
)
def test_files_that_kenlm_refuses_have_their_stated_scores(samples, name, words, expected):
    assert NgramLM.from_arpa(samples / "formats" / "arpa" / name).score(words) == pytest.approx(expected, abs=1e-4)


def test_other_toolkits_files_load(samples):
    folder = samples / "formats" / "arpa"
    scores = NgramLM.from_arpa(folder / "100.lm.gz").word_scores("david huggins daines", False, False)
    assert scores[1:] == pytest.approx([-0.0361, -0.4105], abs=1e-4)
    assert NgramLM.from_arpa(folder / "turtle.lm").counts == [92, 212, 177]
    for name in ("missing_backoffs.arpa", "unused_backoffs.arpa"):
        assert -50 < NgramLM.from_arpa(folder / name).score("a b") < 0
    with pytest.raises(ValueError, match="lack the sentence marker <s>"):
        NgramLM.from_arpa(folder / "missing_bos.arpa")


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "Some prose.\n" + ARPA,
        "\ufeff" + ARPA.replace("\n", "\r\n"),
        ARPA.replace("\t", " ").replace("\n\n", "\n"),
        gzip.compress(ARPA.encode(), mtime=0),
    ],
)
def test_harmless_differences_do_not_matter(tmp_path, text):
    lm = loaded(tmp_path, text)
    assert lm.word_scores("a b") == [-0.125, -0.375, -1] and lm.word_scores("a new")[1] == -100.25


@pytest.mark.parametrize(
    "text, message",
    [
        (ARPA[:-20], "line 12: the file is cut short"),
        (ARPA.replace("-0.75", "x"), "line 9: the line does not start with a log probability"),
        (ARPA.replace("a b", "a c"), "line 13: one of these words"),
        (ARPA.replace("a b", "<s> a"), "line 13: this 2-gram is listed twice"),
        (ARPA.replace("2=2", "2=99999999999"), "but the header counts 99999999999"),
        ("hello", "not an ARPA file"),
    ],
)
def test_faults_are_refused_with_their_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        loaded(tmp_path, text)


def test_damaged_files_load_or_are_refused(tmp_path):
    outcomes = set()
    for _ in range(400):
        data = bytearray(ARPA.encode())
        for place in RNG.integers(len(data) - 3, size=2):
            data[place : place + RNG.integers(2)] = RNG.choice([b"", b"\n", b" ", b"9", b"-", b"\\", b"\xff", b"e"])
        try:
            outcomes.add(loaded(tmp_path, bytes(data)).score("a b a") < np.inf)
        except ValueError as error:
            outcomes.add("refused" if "a.arpa" in str(error) else error)
    assert outcomes == {True, "refused"}


def test_the_cache_is_used_but_never_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(ngram, "CACHED_FROM", 0)
    first, stamp = loaded(tmp_path, ARPA).score("b"), (tmp_path / "a.arpa").stat()
    with monkeypatch.context() as patch:
        patch.setattr(ngram.arpa, "parse_arpa", None)
        assert NgramLM.from_arpa(tmp_path / "a.arpa").score("b") == first
    (tmp_path / "a.arpa").write_text(ARPA.replace("-0.75", "-0.25"))
    os.utime(tmp_path / "a.arpa", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert NgramLM.from_arpa(tmp_path / "a.arpa").score("b") == first + 0.5
