import json

import pytest
import soundfile
import torch
from helpers import results, rows_of, train, write_manifest

import asrkit
from asrkit.data.corpora import load_corpus
from asrkit.data.formats import read_manifest
from asrkit.data.strings import write_strings
from asrkit.evaluation import evaluate


@pytest.mark.parametrize("run", ["ctc_run", "gmm_run"])
def test_a_grammar_and_a_word_count_bind_any_model(run, request, corpus, cli, tmp_path):
    run, u, grammar = request.getfixturevalue(run), corpus.test[0], tmp_path / "g.gram"
    grammar.write_text(f"public <s> = {u.text.upper()} | moon | zero zero;")
    assert cli("transcribe", run, u.audio, "--grammar", grammar)[1] == f"{u.id} {u.text}\n"
    row = json.loads(cli("transcribe", run, u.audio, "--num-words", "7:8", "--format", "jsonl")[1])
    assert len(row["words"]) in (7, 8) and row["words"][0]["end"] <= row["words"][1]["start"] + 1e-4
    soundfile.write(short := tmp_path / "short.wav", torch.randn(1600) / 10, 16000)
    status, out, err = cli("transcribe", run, short, "--num-words", "5", "--format", "jsonl")
    assert (status, json.loads(out)["text"], json.loads(out)["score"]) == (0, "", None) and "too short" in err
    grammar.write_text("public <s> = moon |\n 42;")
    status, _, err = cli("transcribe", run, u.audio, "--grammar", grammar)
    assert status == 1 and "g.gram, line 2: the model cannot say '42'" in err


def test_lists_have_an_oracle_and_groups_add_up(gmm_run, corpus, cli, tmp_path):
    rows = [row | {"Age": 9 + index % 2} for index, row in enumerate(rows_of(corpus.test[:8]))]
    manifest = write_manifest(tmp_path / "m.jsonl", rows)
    record = json.loads(cli("evaluate", gmm_run, manifest, "--nbest", 10, "--by", "age", "--bonus", 200, "--json")[1])
    assert record["oracle"]["error_rate"] < record["error_rate"] and list(record["by"]) == ["9", "10"]
    assert sum(group["insertions"] for group in record["by"].values()) == record["insertions"]
    assert "Did you mean age" in cli("evaluate", gmm_run, manifest, "--by", "ages")[2]


def test_options_that_a_search_cannot_take_are_refused(gmm_run, ctc_run, tmp_path):
    with pytest.raises(ValueError, match=r"The beam search takes no num_words\. Use one_pass"):
        asrkit.load(ctc_run).using(search="beam", num_words=2)
    with pytest.raises(ValueError, match="N or MIN:MAX"):
        asrkit.load(gmm_run).using(num_words="4:2")
    with pytest.raises(ValueError, match=r"at most 15 s.*level_building"):
        asrkit.load(gmm_run).using(search="two_level").transcribe(torch.zeros(16000 * 16))


def test_a_speaker_is_adapted_to_whatever_the_order_of_their_utterances(gmm_run, corpus, monkeypatch):
    monkeypatch.setattr("asrkit.adaptation.speakers.SECONDS", 5)
    model, own = asrkit.load(gmm_run), corpus.test[:8]
    forward, backward = ([best.score for best, *_ in model.transcribe_all(us)] for us in (own, own[::-1]))
    assert forward == pytest.approx(backward[::-1], rel=1e-4)


def test_a_new_lexicon_loses_no_word(gmm_run):
    words = {"bat": ["b ae t"], "tab": ["t ae b"], "dab": ["d ae b"], "tip": ["t ih p"]}
    assert sorted(asrkit.load(gmm_run).using(lexicon=words).search().words) == sorted(words)


def test_a_grammar_survives_saving(gmm_run, corpus, tmp_path):
    (tmp_path / "g.gram").write_text("public <s> = moon;")
    asrkit.load(gmm_run).using(grammar=tmp_path / "g.gram", vtln=True).save(tmp_path / "m.ckpt")
    assert (model := asrkit.load(tmp_path / "m.ckpt")).vtln and model.transcribe(corpus.test[0].audio).text == "moon"


@pytest.mark.parametrize("experiment", ["digits_hmm", "digits_dtw"])
def test_models_of_single_digits_recognise_strings(experiment, corpora, tmp_path):
    options = (
        "data=fsdd",
        "data.hours=0.05",
        "join_words=1",
        "templates.examples=24",
        "templates.count=6",
        "decoder=level_building",
    )
    run = train(tmp_path / "run", f"experiment={experiment}", *options)
    write_strings(tmp_path / "s.jsonl", load_corpus("fsdd").test[::5], 8000, (3, 4))
    model, strings = asrkit.load(run), read_manifest(tmp_path / "s.jsonl")
    found = [evaluate(model.using(search=name), strings) for name in ("level_building", "one_pass", "two_level")]
    assert found[0].hypotheses == found[1].hypotheses == found[2].hypotheses
    assert max(results(run)["test"]["error_rate"], found[0].record["error_rate"]) < 12
    right = next(u for u in strings[1::2] if found[0].hypotheses[u.id] == u.text)
    assert all(a.start < b.middle < a.end for a, b in zip(right.word_spans, model.transcribe(right.audio).words))
