import csv
import os
import subprocess
import sys
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import SMALL_LSTM, TINY_LSTM, command, results, rows_of, train, weights, write_manifest

import asrkit
from asrkit.data.augment import DRAWS, Augmentation
from asrkit.graphs.ctc import ctc_chain
from asrkit.model import Model
from asrkit.training.configs import BUILT_IN, compose
from asrkit.training.muon import _orthogonalised


@pytest.mark.parametrize("option", [f"{path.parent.name}={path.stem}" for path in sorted(BUILT_IN.glob("*/*.yaml"))])
def test_every_config_composes(option):
    assert compose([option])["seed"] == 0


@pytest.mark.parametrize(
    "override, hint",
    [
        ("experiment=ctc_bilsmt", "ctc_bilstm"),
        ("data.epoch=3", "data.epochs"),
        ("trainer.max_epoch=3", "max_epochs"),
        ("encoder.hiden_dim=3", "hidden_dim"),
        ("freeze=[encoders]", "encoder"),
        ("experiment=finetune", "needs init_from"),
        ("experiment=gmm_mono head.mixtures=3", "gmm.mono.mixtures"),
        ("experiment=gmm_mono encoder=conformer", "takes no encoder"),
    ],
)
def test_a_mistake_gets_its_near_match_and_leaves_the_folder_free(tiny, tmp_path, override, hint):
    with pytest.raises(ValueError, match=hint):
        train(tmp_path, *tiny, *override.split())
    assert not list(tmp_path.iterdir())


def test_a_run_directory_is_whole_and_never_overwritten(ctc_run, small):
    assert {"model.ckpt", "last.ckpt", "config.yaml", "test.hyp.txt"} <= {path.name for path in ctc_run.iterdir()}
    scores = results(ctc_run)
    assert scores["dev"]["error_rate"] <= scores["dev_greedy"]["error_rate"] < 50 and "test_greedy" in scores
    assert asrkit.load(ctc_run / "last.ckpt").language.tokenizer.kind == "char"
    with pytest.raises(FileExistsError, match="resume=true"):
        train(ctc_run, *small)


def test_bad_utterances_are_named_and_counted(corpus, tmp_path):
    for name, wave in {"zeros": np.zeros(16000), "constant": np.full(16000, 0.5), "blip": np.ones(300) / 2}.items():
        soundfile.write(tmp_path / f"{name}.wav", wave, 16000)
    (tmp_path / "broken.wav").write_text("no audio")
    odd = {"zeros": "a", "constant": "a", "blip": "too long", "broken": "a", "gone": "a b"}
    odd = [{"audio": f"{name}.wav", "text": text} for name, text in odd.items()]
    rows = [*odd, {"audio": corpus.dev[0].audio, "text": " . "}, *rows_of(corpus.train[:8])]
    splits = {
        "train": rows,
        "dev": [odd[3], *rows_of(corpus.dev[1:3])],
        "test": [odd[4], {"audio": corpus.test[0].audio, "text": "ж"}],
    }
    manifests = [f"data.{split}={write_manifest(tmp_path / f'{split}.jsonl', rows)}" for split, rows in splits.items()]
    run = train(tmp_path / "run", "data=custom", *manifests, *TINY_LSTM, "data.epochs=2")
    problems = (run / "problems.txt").read_text()
    for line, cause in ((3, "too long"), (4, "not readable"), (5, "No such file"), (6, "empty")):
        assert any(f"train.jsonl, line {line}" in entry and cause in entry for entry in problems.splitlines())
    assert "2 of 14 train" in problems and results(run)["test"]["reference_tokens"] == 3
    assert all(value.isfinite().all() for value in weights(run).values()) and list(run.glob("ctc/events.*"))


@pytest.mark.parametrize(
    "options, metric",
    [
        (["tokenizer=unigram", "tokenizer.vocab_size=40"], "wer"),
        (["tokenizer=phone", "frontend=mfcc"], "per"),
        (["tokenizer=phone", "lexicon=LEXICON"], "wer"),
        (["experiment=ctc_conformer", "tokenizer=bpe", "decoder=prefix"], "wer"),
    ],
)
def test_other_tokens_train_and_decode(tiny, tmp_path, corpus, options, metric):
    options = [option.replace("LEXICON", str(corpus.lexicon)) for option in options]
    fixed = ["decoder.lm_weight=0.5", "decoder.bonus=3", "encoder.num_layers=1", "data.epochs=1"]
    run = train(tmp_path, *tiny, *fixed, *options)
    found = asrkit.load(run).transcribe(corpus.dev[0].audio)
    assert results(run)["test"]["metric"] == metric and [word.label for word in found.words] == found.text.split()


def test_the_gmms_likelihood_rises_and_triphones_are_adapted(gmm_run):
    with (gmm_run / "gmm_mono" / "metrics.csv").open() as stream:
        rows = [(float(row["gaussians"]), float(row["train_log_likelihood"])) for row in csv.DictReader(stream)]
    assert len(rows) == 10 and all(b[1] >= a[1] - 1e-4 for a, b in pairwise(rows) if a[0] == b[0])
    head = asrkit.load(gmm_run).model.head
    assert (
        head.adapted is not None
        and len(head.stay) > 3 * len(head.tying)
        and results(gmm_run)["test"]["error_rate"] < 10
    )


@pytest.mark.parametrize("start, most", [("gmm", 15), ("labels", 15), ("flat", 60)])
def test_a_hybrid_learns_from_each_start(gmm_run, small, tmp_path, start, most):
    given = f"hybrid.gmm={gmm_run}" if start == "gmm" else f"hybrid.start={start}"
    run = train(
        tmp_path, "experiment=hybrid_bilstm", given, *small, *SMALL_LSTM, "data.epochs=12", "data.batch_seconds=8"
    )
    assert (
        results(run)["test"]["error_rate"] < most and "dev_frame_error" in (run / "hybrid" / "metrics.csv").read_text()
    )


def test_a_conformer_hybrid_bootstraps_its_own_gmm(tiny, tmp_path):
    sizes = "gmm.mono.iterations=2", "gmm.tri.iterations=2", "encoder.num_layers=1", "trainer.max_epochs=1"
    model = asrkit.load(train(tmp_path, "experiment=hybrid_conformer", *tiny, *sizes)).model
    assert model.subsampling == model.upsampling == 3 and model.clock.step == pytest.approx(0.01)
    assert torch.equal(model.head.tying, weights(tmp_path / "gmm_tri")["head.tying"])


def test_hmm_training_reports_what_it_cannot_use(corpus, tmp_path):
    (tmp_path / "words.txt").write_text(corpus.lexicon.read_text() + "vision v ih zh ah n\n")
    rows = rows_of(corpus.train[:30])
    rows[0]["text"], rows[1]["text"] = rows[0]["text"] + " xyzzy", "window " * 30
    options = [f"data.train={write_manifest(tmp_path / 'a.jsonl', rows)}", f"lexicon={tmp_path / 'words.txt'}"]
    sizes = ["trainer.max_epochs=3", "gmm.viterbi=true", "gmm.weighting=mean", "gmm.states=2"]
    run = train(tmp_path / "run", "experiment=gmm_mono", "data=custom", *options, *sizes)
    problems = (run / "problems.txt").read_text()
    assert [problems.count(text) for text in ("xyzzy (1)", "too long", "zh: never seen")] == [1, 1, 1]
    assert all(value.isfinite().all() for value in weights(run).values())


def test_a_wheel_trains_a_users_encoder_from_another_folder(tiny, corpus, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), tmp_path / "site"], check=True)
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    (tmp_path / "configs" / "encoder").mkdir(parents=True)
    for name, language in (("my_encoder.py", "python"), ("configs/encoder/gru.yaml", "yaml")):
        (tmp_path / name).write_text(page.split(f"```{language}\n")[1].split("```")[0])
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    options = ["-m", "encoder=gru", "seed=1,2", "data.epochs=1", "stages=[ctc]", *tiny]
    assert (done := command("train", *options, **place)).returncode == 0, done.stderr
    first, second = sorted(tmp_path.glob("runs/*/*/model.ckpt"))
    assert not torch.equal(*(weights(path)["head.linear.weight"] for path in (first, second)))
    assert "--import my_encoder" in command("transcribe", first, corpus.dev[0].audio, **place).stderr
    assert command("transcribe", first, corpus.dev[0].audio, "--import", "my_encoder", **place).returncode == 0


@pytest.mark.parametrize("encoder", ["bilstm", "conformer"])
def test_a_step_off_the_cpu_never_waits_for_the_host(encoder, monkeypatch):
    """Tensors on the meta device hold no values, so anything that would ask for one raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    config = compose([f"encoder={encoder}", "encoder.num_layers=1"])
    model = Model({**config, "head": config["head"] | {"output_dim": 9}}).to("meta")
    with torch.device("meta"):
        waves, lengths, draws = torch.empty(2, 2000), torch.empty(2, dtype=torch.long), torch.empty(2, *DRAWS)
        labels = torch.empty(2, 3, dtype=torch.long)
    features, lengths = model.frontend(waves, lengths)
    features = Augmentation(**config["augment"]).apply(features, lengths, draws, 0.01, True)
    model.head(model.encode(features, lengths)[0]).sum().backward()
    assert ctc_chain(labels, lengths).device_arrays()[0].is_meta and model.head.linear.weight.grad.is_meta


def test_muons_step_is_nearly_orthogonal():
    values = torch.linalg.svdvals(_orthogonalised(torch.randn(3, 200, 64) * torch.logspace(-1, 0, 64)))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize(
    "options, metric, most",
    [
        (["experiment=gmm_mono", "data=fsdd", "trainer.max_epochs=10"], "wer", 5),
        (["experiment=gmm_mono", "data=timit_sample", "trainer.max_epochs=10"], "per", 60),
    ],
)
def test_real_speech(corpora, tmp_path, options, metric, most):
    record = results(train(tmp_path, *options))["dev"]
    assert record["metric"] == metric and record["error_rate"] < most
