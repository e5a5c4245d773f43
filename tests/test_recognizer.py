import os
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import torch
from helpers import results

import asrkit
from asrkit import Hypothesis, Span, checkpoint
from asrkit.data import pauses
from asrkit.data.audio import resample
from asrkit.decoding.joining import joined
from asrkit.evaluation import evaluate


@pytest.fixture(params=["ctc_run", "gmm_run"])
def run(request):
    return request.getfixturevalue(request.param)


def share_inside(found, truth):
    """The share of right words whose centre lies in a true word of that spelling."""
    right = [
        (w, t)
        for words, spans in zip(found, truth)
        for w, t in zip(words, spans)
        if len(words) == len(spans) and w.label == t.label
    ]
    assert len(right) > 40
    return np.mean([t.start <= (w.start + w.end) / 2 <= t.end for w, t in right])


def test_the_loaded_model_gives_the_runs_score(run, corpus):
    assert evaluate(asrkit.load(run), corpus.test).record == results(run)["test"]
    assert results(run)["test"]["error_rate"] < 35


def test_word_times_are_true(run, corpus):
    found = [best.words for best, *_ in asrkit.load(run).transcribe_all(corpus.test, times=True)]
    assert share_inside(found, [u.word_spans for u in corpus.test]) >= 0.95
    assert all(0 < word.confidence <= 1 for words in found for word in words)


def test_an_utterance_alone_is_as_in_a_batch(run, corpus):
    model, utterances = asrkit.load(run), [replace(u, speaker=None) for u in corpus.test[:12]]
    assert [best.text for best, *_ in model.transcribe_all(utterances)] == [
        model.transcribe(u.audio).text for u in utterances
    ]


def test_rate_and_channels_do_not_matter(ctc_run, corpus, tmp_path):
    model, wave = asrkit.load(ctc_run), resample(asrkit.read_audio(corpus.train[0].audio), 16000, 44100)
    soundfile.write(tmp_path / "a.wav", torch.stack([wave, wave], 1).numpy(), 44100)
    assert model.transcribe(tmp_path / "a.wav").text == model.transcribe(corpus.train[0].audio).text != ""
    assert model.transcribe(wave, 44100).text == model.transcribe(corpus.train[0].audio).text


@pytest.mark.parametrize("level", [0, 0.001, 0.1])
@pytest.mark.parametrize("seconds", [0.001, 3, 50])
def test_silence_and_noise_give_no_words(run, level, seconds):
    assert asrkit.load(run).transcribe(level * torch.randn(int(16000 * seconds))).text == ""


def test_a_long_recording_has_the_words_and_times_of_its_parts(ctc_run, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(pauses, "BLOCK", 3000)
    model, waves = asrkit.load(ctc_run), [asrkit.read_audio(u.audio) for u in corpus.test]
    waves = [torch.cat([wave, torch.zeros(8000 + 64000 * (index == 7))]) for index, wave in enumerate(waves)]
    soundfile.write(tmp_path / "long.flac", torch.cat(waves).numpy(), 16000)
    found, starts = model.transcribe(tmp_path / "long.flac"), np.cumsum([0, *map(len, waves)]) / 16000
    errors = model.scorer.record([(" ".join(u.text for u in corpus.test), found.text)])["error_rate"]
    assert errors < results(ctc_run)["test"]["error_rate"] + 4 and found.text.split() == [w.label for w in found.words]
    parts = [
        [replace(w, start=w.start - a, end=w.end - a) for w in found.words if a <= w.start < b]
        for a, b in pairwise(starts)
    ]
    assert share_inside(parts, [u.word_spans for u in corpus.test]) >= 0.95


def test_sound_without_pauses_is_covered_by_overlapping_windows():
    wave = torch.randn(16000 * 400) * (1.05 + torch.sin(torch.arange(16000 * 400) / 16000 * 50))
    found = [
        piece
        for block in pauses.pieces(lambda a, b: wave[round(a * 16000) : round(b * 16000)], 400, 16000, 10)
        for piece in block
    ]
    ends = [piece.start + len(piece.wave) / 16000 for piece in found]
    assert [piece.start + piece.shared for piece in found] == pytest.approx([0, *ends[:-1]]) and ends[
        -1
    ] == pytest.approx(400)
    assert all(len(piece.wave) <= 160_000 and piece.shared >= 1 for piece in found[1:])


@pytest.mark.parametrize("jitter", [-0.08, 0.08])
def test_no_word_is_lost_or_doubled_at_a_join(jitter):
    def reading(first, last, shift):
        return Hypothesis(
            "", [], 0.0, [Span(f"w{k}", 0.4 * k + shift - 0.1, 0.4 * k + shift + 0.1) for k in range(first, last)]
        )

    parts = [(reading(1, 13, jitter), 0, 0), (reading(8, 20, -3 - jitter), 3, 2)]
    assert joined(parts, False).text.split() == [f"w{k}" for k in range(1, 20)]


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("made-by-a-checkpoint",)


def test_a_bad_checkpoint_gets_its_cause_and_runs_nothing(ctc_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, stored = (ctc_run / "model.ckpt").read_bytes(), torch.load(ctc_run / "model.ckpt")
    stored["recognizer"]["model"]["encoder"]["_target_"] = "this.System"
    cases = {
        "cut short": data[:5000],
        "not a checkpoint": b"hello",
        "newer than this asrkit": stored | {"asrkit_format": 99},
        "not an asrkit checkpoint": {"state_dict": {}},
        "objects other than tensors": stored | {"extra": Hostile()},
        "--import this": stored,
    }
    for cause, contents in cases.items():
        (tmp_path / "a.ckpt").write_bytes(contents) if isinstance(contents, bytes) else torch.save(contents, "a.ckpt")
        with pytest.raises(ValueError, match=f"a.ckpt: .*{cause}"):
            asrkit.load("a.ckpt")
    assert os.listdir() == ["a.ckpt"] and "this" not in sys.modules


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path):
    checkpoint.write({"x": torch.ones(3)}, tmp_path / "a.ckpt")
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="could not save"):
            checkpoint.write({"x": torch.ones(1 << 20)}, tmp_path / "a.ckpt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert len(torch.load(tmp_path / "a.ckpt")["x"]) == 3 and os.listdir(tmp_path) == ["a.ckpt"]


def test_inference_imports_neither_hydra_nor_lightning(ctc_run, corpus):
    code = "import asrkit, sys; assert 'torch' not in sys.modules;"
    code += "asrkit.load(sys.argv[1]).transcribe(sys.argv[2]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, ctc_run, corpus.dev[0].audio], text=True).split()
    assert "torch" in modules and not {"hydra", "lightning", "transformers"} & {*modules}
