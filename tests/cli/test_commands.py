import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import results, rows_of, write_manifest

from asrkit import NgramLM, Span, labels


def test_transcribe_then_score_is_evaluate(cli, ctc_run, corpus, tmp_path):
    manifest = write_manifest(tmp_path / "test.jsonl", rows_of(corpus.test))
    (tmp_path / "hyp.txt").write_text(cli("transcribe", ctc_run, manifest)[1])
    scored = json.loads(cli("score", ctc_run / "test.ref.txt", tmp_path / "hyp.txt", "--json")[1])
    assert scored == json.loads(cli("evaluate", ctc_run, manifest, "--json")[1]) == results(ctc_run)["test"]
    assert (
        json.loads(cli("evaluate", ctc_run, manifest, "--json", "--search", "greedy")[1])
        == results(ctc_run)["test_greedy"]
    )


def test_one_bad_file_is_reported_and_the_rest_are_done_in_order(cli, ctc_run, corpus, tmp_path):
    for folder in "ba":
        (tmp_path / folder).mkdir()
        shutil.copy(corpus.dev[0].audio, tmp_path / folder / "x.wav")
    (tmp_path / "bad.wav").write_text("no audio")
    status, out, err = cli("transcribe", ctc_run, tmp_path / "b", tmp_path / "bad.wav", tmp_path / "a" / "x.wav")
    assert status == 1 and [line.split()[0] for line in out.splitlines()] == ["b/x", "a/x"]
    assert err.count("\n") == 1 and "bad.wav" in err


def test_an_unreadable_test_utterance_stays_in_the_score(cli, ctc_run, corpus, tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio": "gone.wav", "text": "one two three"}])
    status, out, err = cli("evaluate", ctc_run, manifest, "--json")
    assert status == 1 and json.loads(out)["deletions"] == 3 and "m.jsonl, line 1" in err


@pytest.mark.parametrize("run", ["ctc_run", "gmm_run"])
def test_every_format_holds_the_same_words(cli, request, run, corpus):
    def output(*options):
        return cli("transcribe", request.getfixturevalue(run), corpus.train[0].audio, *options)[1]

    words, row = output().split()[1:], json.loads(output("--format", "jsonl", "--nbest", 3))
    assert (
        words
        == [word["label"] for word in row["words"]]
        == [line.split()[4] for line in output("--format", "ctm").splitlines()]
    )
    assert len({entry["text"] for entry in row["nbest"]}) == len(row["nbest"]) > 1
    for name, start in (("srt", r"1\n00:00:00,\d{3} --> "), ("vtt", r"WEBVTT\n\n00:00:00\.\d{3} --> ")):
        assert re.match(start, text := output("--format", name)) and re.findall("[a-z]+", text) == words


def test_subtitles_keep_text_as_text():
    words = [Span("<b>", 0, 1), Span("-->", 1, 2)]
    assert (
        "&lt;b&gt; --&gt;" in labels.vtt(words)
        and "<b>" not in labels.srt(words)
        and labels.srt(words).count("-->") == 1
    )


def test_output_stays_inside_its_folder_and_overwrites_nothing(cli, ctc_run, corpus, tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"id": "../x", "audio": corpus.dev[0].audio}])
    statuses = [cli("transcribe", ctc_run, manifest, "--out", tmp_path / "out")[0] for _ in range(2)]
    assert statuses == [0, 1] and [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.txt")] == ["out"]


@pytest.mark.parametrize("run", ["ctc_run", "gmm_run"])
def test_a_model_from_asrkit_lm_decodes(cli, request, run, corpus, tmp_path):
    (tmp_path / "text.txt").write_text("".join(u.text.upper() + ".\n" for u in corpus.train))
    assert cli("lm", tmp_path / "text.txt", "--order", 1, "--exact", "--out", tmp_path / "a.arpa")[0] == 0
    assert cli("lm", tmp_path / "text.txt", "--order", 2, "--out", tmp_path / "b.arpa.gz")[0] == 0
    assert "BAT" in NgramLM.from_arpa(tmp_path / "a.arpa") and NgramLM.from_arpa(tmp_path / "b.arpa.gz").order == 2
    manifest = write_manifest(tmp_path / "test.jsonl", rows_of(corpus.test))
    for name in ("a.arpa", "b.arpa.gz"):
        out = cli("evaluate", request.getfixturevalue(run), manifest, "--lm", tmp_path / name, "--json")[1]
        assert json.loads(out)["error_rate"] < 45


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--search", "bean"], "Did you mean beam"),
        (["--search", "viterbi"], "CTC model"),
        (["--beam", 10**9], "10,000"),
        (["--lm", "none.arpa"], "none.arpa"),
    ],
)
def test_a_bad_option_gets_one_line(cli, ctc_run, corpus, options, cause):
    status, out, err = cli("transcribe", ctc_run, corpus.dev[0].audio, *options)
    assert status == 1 and not out and cause in err and err.count("\n") == 1


def test_score_counts_a_real_recognisers_errors(cli, samples):
    reference, hypothesis = (next(Path(samples, "scoring").glob(f"*{kind}*")) for kind in ("ref", "hyp"))
    assert "1,921 errors in 52,576 words" in cli("score", reference, hypothesis)[1]
