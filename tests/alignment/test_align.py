import json
import shutil
from itertools import combinations, pairwise

import numpy as np
import pytest
import soundfile
import torch
from helpers import results, train

import asrkit
from asrkit import Span
from asrkit.alignment import long, posteriors
from asrkit.data.corpora import read_utterances
from asrkit.scoring import boundaries
from asrkit.tiers import read_segments, read_textgrid, write_textgrid
from asrkit.training.boundary_error import gains


@pytest.fixture(scope="module")
def align_run(tmp_path_factory, corpus_root):
    data = [f"data.root={corpus_root}", "data.speakers=15", "data.utterances=5", "logger=csv"]
    return train(tmp_path_factory.mktemp("align"), "experiment=align", *data, "gmm.labels.iterations=5")


def segmentations(scores, stay):
    """Every way through a row of one-state phones, with its probability."""
    frames, phones = scores.shape
    cuts = np.array(list(combinations(range(1, frames), phones - 1)))
    paths = (np.arange(frames)[:, None] >= cuts[:, None]).sum(2)
    totals = scores[np.arange(frames), paths].sum(1) + stay.log()[paths].sum(1)
    return cuts, totals.softmax(0)


def test_posterior_medians_have_the_least_expected_error():
    scores, stay = torch.randn(10, 4, dtype=torch.float64), torch.rand(4, dtype=torch.float64) * 0.8 + 0.1
    cuts, chances = segmentations(scores, stay)
    expected = np.abs(cuts[:, None] - cuts).sum(2) @ chances.numpy()
    found = posteriors.medians(posteriors.boundary_posteriors(posteriors.state_posteriors(scores, stay), 4))
    assert found.round().tolist() == cuts[expected.argmin()].tolist()


def test_the_training_signal_is_the_gradient_of_the_expected_error():
    scores, stay = torch.randn(9, 3, dtype=torch.float64, requires_grad=True), torch.full((3,), 0.6).double()
    cuts, chances = segmentations(scores, stay)
    (chances @ torch.from_numpy(np.abs(cuts - [3, 5]).sum(1)).double()).backward()
    np.testing.assert_allclose(
        gains(scores.detach(), stay, np.repeat([0, 1, 2], [3, 2, 4]), 1), -scores.grad, atol=1e-3
    )


def test_durations_pull_a_doubtful_boundary():
    chances = np.zeros((2, 40))
    chances[0, 10], chances[1, 15:26] = 1, 1 / 11
    models = np.tile([np.log(0.06), 0.05], (3, 1))
    assert posteriors.with_durations(chances, 0.01, models, 1) == pytest.approx([10, 16], abs=0.3)


def test_the_aligner_is_accurate_and_has_no_offset(align_run):
    scores, steps = results(align_run)["boundaries"], json.loads((align_run / "refine" / "steps.json").read_text())
    assert (
        scores["test"]["within_20ms"] > 95 and abs(scores["test"]["signed_ms"]) < 2 and not scores["test"]["unmatched"]
    )
    assert scores["test_words"]["mean_ms"] < 15 and len(steps) == 5
    assert scores["dev"]["mean_ms"] == pytest.approx(min(step["dev"]["mean_ms"] for step in steps), abs=0.01)
    assert len(list(align_run.glob("alignments/*/*.TextGrid"))) == 75 + 15 + 15


@pytest.fixture(params=["ctc_run", "gmm_run", "align_run"])
def model(request):
    return asrkit.load(request.getfixturevalue(request.param))


def test_any_model_finds_the_words(model, corpus):
    found = [model.align(u.audio, u.text) for u in corpus.test[:12]]
    record = boundaries.word_record((u.word_spans, a.words) for u, a in zip(corpus.test, found))
    assert record["mean_ms"] < 60 and not record["unmatched"] and sum(a.doubtful for a in found) <= 1
    for spans in (tier for a in found for tier in (a.words, a.phones)):
        assert all(0 <= s.start < s.end and 0 <= s.confidence <= 1 for s in spans)
        assert all(a.end <= b.start for a, b in pairwise(spans))


def test_typed_and_unknown_words_keep_their_spelling_and_their_place(model, corpus):
    u = next(u for u in corpus.test if len(u.word_spans) == 5)
    a, b, c, _, e = u.text.split()
    found = model.align(u.audio, f"“{a.title()}, — {b}-{c} 1010 {e.upper()}!”")
    assert [w.label for w in found.words] == [f"“{a.title()},", f"{b}-{c}", "1010", f"{e.upper()}!”"]
    assert found.unknown == ["1010"] and u.word_spans[4].start < found.words[3].middle < u.word_spans[4].end


def test_a_wrong_transcript_is_doubted_and_an_impossible_one_refused(model, corpus):
    pairs = [(a, b) for a, b in pairwise(corpus.test) if len(a.word_spans) >= len(b.word_spans)][:8]
    assert sum(model.align(a.audio, b.text).doubtful for a, b in pairs) >= 7
    with pytest.raises(ValueError, match="too long"):
        model.align(corpus.test[0].audio, "window " * 200)


@pytest.mark.parametrize("gap", [0, 8000])
def test_a_long_recording_aligns_as_its_parts_do(model, corpus, monkeypatch, gap):
    monkeypatch.setattr(long, "WINDOW", 25.0)
    waves = [torch.cat([asrkit.read_audio(u.audio), torch.zeros(gap)]) for u in corpus.test]
    starts = np.cumsum([0, *map(len, waves)]) / 16000
    truth = [span.moved(start) for u, start in zip(corpus.test, starts) for span in u.word_spans]
    found = model.align(torch.cat(waves), " ".join(u.text for u in corpus.test)).words
    assert [w.label for w in found] == [w.label for w in truth] and all(a.end <= b.start for a, b in pairwise(found))
    assert np.mean([t.start < w.middle < t.end for w, t in zip(found, truth)]) > 0.97


def test_a_folder_is_aligned_and_its_faults_are_listed(cli, align_run, corpus, tmp_path):
    u, source, out = corpus.test[0], tmp_path / "in", tmp_path / "out"
    texts = {
        "a/x.txt": "\ufeff" + u.text + "\r\n",
        "b/x.lab": f'"{u.text}"',
        "long.txt": "window " * 200,
        "lonely.txt": "a",
    }
    for name, text in texts.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    for name in ("a/x", "b/x", "long", "mute"):
        shutil.copy(u.audio, source / f"{name}.wav")
    status, _, err = cli("align", align_run, source, "--out", out)
    assert status == 1 and all(
        text in err for text in ("too long", "lonely.txt: this transcript", "mute.wav: this audio")
    )
    first, second = (read_textgrid(out / name / "x.TextGrid") for name in "ab")
    assert (
        [w.label for w in first["words"]] == u.text.split() and second["words"][0].label[0] == '"' and first["phones"]
    )
    assert "exists already" in cli("align", align_run, source, "--out", out)[2]
    praat = pytest.importorskip("parselmouth").praat.call
    assert praat(praat("Read from file", str(out / "b" / "x.TextGrid"))[0], "Get number of tiers") == 2


def test_the_intervals_of_a_textgrid_come_back_in_one(cli, align_run, corpus, tmp_path):
    first, second = corpus.test[:2]
    soundfile.write(tmp_path / "talk.wav", torch.cat([asrkit.read_audio(u.audio) for u in (first, second)]), 16000)
    end = first.seconds + second.seconds
    write_textgrid(
        tmp_path / "talk.TextGrid",
        {"ann": [Span(first.text, 0, first.seconds)], "bo": [Span(second.text, first.seconds, end)]},
        end,
    )
    assert cli("align", align_run, tmp_path, "--out", tmp_path / "out")[0] == 0
    tiers = read_textgrid(tmp_path / "out" / "talk.TextGrid")
    assert list(tiers) == ["ann - words", "ann - phones", "bo - words", "bo - phones"]
    assert tiers["bo - words"][0].start == pytest.approx(first.seconds + second.word_spans[0].start, abs=0.04)


def test_timit_labels_come_out_as_given_and_score_against_their_folder(cli, corpora, tmp_path):
    options = "gmm.labels.iterations=4", "align.svm=false", "align.error_iterations=0"
    run = train(tmp_path / "run", "experiment=align", "data=timit_sample", *options)
    assert cli("align", run, "timit_sample:dev", "--out", tmp_path / "out", "--format", "phn")[0] == 0
    for u in read_utterances("timit_sample:dev"):
        assert tuple(span.label for span in read_segments(tmp_path / "out" / f"{u.id}.phn", 16000)) == u.phones
    scored = json.loads(cli("score", corpora / "timit_sample", tmp_path / "out", "--json")[1])["phones"]
    assert scored["within_20ms"] == pytest.approx(results(run)["boundaries"]["dev"]["within_20ms"], abs=0.5)
    assert scored["within_20ms"] > 80 and results(run)["boundaries"]["dev_words"]["mean_ms"] < 25


def test_other_programs_textgrids(samples, tmp_path):
    folder = samples / "formats" / "textgrid"
    short, wide = (read_textgrid(folder / f"{name}.TextGrid") for name in ("mary", "mary_longfile"))
    assert short["word"][0].start == pytest.approx(0.31542, abs=1e-5) and short.keys() == wide.keys() == {
        "phone",
        "word",
    }
    assert all(read_textgrid(path) for path in folder.iterdir())
    (tmp_path / "cut.TextGrid").write_bytes((folder / "mfa_michael.TextGrid").read_bytes()[:700])
    with pytest.raises(ValueError, match="not a whole TextGrid"):
        read_textgrid(tmp_path / "cut.TextGrid")


def test_boundary_scores_worked_by_hand():
    truth = [Span("s", 0, 0.1), Span("iy", 0.1, 0.2), Span("m", 0.2, 0.3)]
    record = boundaries.phone_record([(truth, [truth[0], truth[1].moved(0.008), truth[2].moved(-0.024)])])
    assert (record["within_10ms"], record["mean_ms"], record["signed_ms"]) == pytest.approx((50, 16, -8))
    assert record["by_class"]["sonorant pair"]["signed_ms"] == pytest.approx(-24)
