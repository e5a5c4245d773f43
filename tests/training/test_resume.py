import csv
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import TINY_LSTM, command, results, train, weights

import asrkit
from asrkit.data.corpora import load_corpus
from asrkit.evaluation import evaluate


def started(folder, *overrides):
    line = [sys.executable, "-m", "asrkit", "train", f"run_dir={folder}", "trainer.accelerator=cpu", *overrides]
    return subprocess.Popen(line, stderr=subprocess.PIPE, text=True)


def stop_mid_epoch(process, folder, number):
    while process.poll() is None:
        if (folder / "last.ckpt").exists():
            process.send_signal(signal.SIGSTOP)
            progress = torch.load(folder / "last.ckpt")["loops"]["fit_loop"]["epoch_loop.batch_progress"]
            if progress["total"]["ready"] > progress["current"]["ready"] in (1, 2, 3):
                process.send_signal(number)
                process.send_signal(signal.SIGCONT)
                return process.communicate()[1]
            process.send_signal(signal.SIGCONT)
        time.sleep(0.01)
    raise AssertionError(process.communicate()[1])


@pytest.fixture(scope="module")
def options(tiny):
    return [
        *tiny,
        *TINY_LSTM,
        "data.epochs=8",
        "data.batch_seconds=4",
        "save_seconds=0",
        "average=3",
        "freeze=[encoder:12]",
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, options):
    return train(tmp_path_factory.mktemp("unbroken"), *options)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_weights(unbroken, options, tmp_path, number):
    process = started(tmp_path, *options, "resume=true", f"data.workers={int(number == signal.SIGTERM)}")
    messages = stop_mid_epoch(process, tmp_path, number)
    assert process.returncode != 0 and (number == signal.SIGKILL or "Stopped and saved" in messages)
    assert asrkit.load(tmp_path).transcribe(torch.zeros(999)).score <= 0 and not (tmp_path / "results.json").exists()
    train(tmp_path, *options, "resume=true")
    for name in ("last.ckpt", "model.ckpt"):
        torch.testing.assert_close(weights(tmp_path / name), weights(unbroken / name), rtol=0, atol=0)


def test_the_best_models_are_averaged(unbroken):
    kept = [weights(path) for path in unbroken.glob("ctc/step-*.ckpt")]
    assert len(kept) == 3
    torch.testing.assert_close(weights(unbroken), {key: sum(w[key] for w in kept) / 3 for key in kept[0]})


def test_another_config_is_refused_by_its_keys(unbroken, options):
    with pytest.raises(ValueError, match=r"optimizer.lr \(0.004 then, 0.1 now\), seed"):
        train(unbroken, *options, "resume=true", "seed=3", "optimizer.lr=0.1", "data.workers=2")


def test_a_recipe_resumes_at_its_stage(tiny, tmp_path, monkeypatch):
    from asrkit.training.em import EMTraining

    sizes = ["gmm.mono.iterations=3", "gmm.tri.iterations=5", "stages=[gmm_mono,gmm_tri]"]
    options, real = ["experiment=gmm_tri", *tiny, *sizes, "resume=true"], EMTraining._maximise
    whole = train(tmp_path / "whole", *options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(EMTraining, "_maximise", lambda self: 1 / (3 - self.current_epoch) and real(self))
        train(tmp_path / "broken", *options)
    stamp = (tmp_path / "broken" / "gmm_mono" / "model.ckpt").stat().st_mtime_ns
    torch.testing.assert_close(weights(train(tmp_path / "broken", *options)), weights(whole), rtol=0, atol=0)
    assert (tmp_path / "broken" / "gmm_mono" / "model.ckpt").stat().st_mtime_ns == stamp


def test_two_processes_count_every_dev_utterance_once(ctc_run, tiny, corpus_root, tmp_path):
    options = [f"init_from={ctc_run}", "experiment=finetune", "stages=[ctc]", "data.epochs=1", "freeze=[encoder:1]"]
    done = command("train", f"run_dir={tmp_path}", *tiny, *options, "trainer.accelerator=cpu", "trainer.devices=2")
    assert done.returncode == 0, done.stderr
    with (tmp_path / "ctc" / "metrics.csv").open() as stream:
        (logged,) = [float(row["dev_wer"]) for row in csv.DictReader(stream) if row["dev_wer"]]
    record = evaluate(asrkit.load(tmp_path), load_corpus("synthetic", corpus_root, speakers=5, utterances=3).dev).record
    assert (
        record == results(tmp_path)["dev"]
        and record["utterances"] == 3
        and logged == pytest.approx(record["error_rate"])
    )


def test_two_processes_have_the_em_statistics_of_one(small, tmp_path):
    options = ["experiment=hybrid_bilstm", *small, "gmm.mono.iterations=3", "gmm.tri.iterations=2", *TINY_LSTM[:3]]
    options += ["stages=[gmm_mono,gmm_tri,hybrid]", "trainer.max_steps=2", "trainer.accelerator=cpu"]
    done = command("train", f"run_dir={tmp_path / 'two'}", *options, "trainer.devices=2")
    assert done.returncode == 0, done.stderr
    one = train(
        tmp_path / "one",
        *options,
        "stages=[gmm_mono]",
        "trainer.max_steps=3",
        "frontend=mfcc",
        "frontend.normalize=speaker",
    )
    torch.testing.assert_close(weights(tmp_path / "two" / "gmm_mono"), weights(one), rtol=1e-3, atol=1e-3)
