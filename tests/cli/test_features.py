import struct

import numpy as np
import pytest
import soundfile
import torch
from helpers import TINY_LSTM, train, weights
from matplotlib.image import imread

import asrkit
from asrkit.data.audio import resample
from asrkit.frontends import MFCC, LogMel


def test_features_are_the_front_ends_as_numpy_and_as_kaldi(corpus, cli, tmp_path):
    soundfile.write(long := tmp_path / "long.wav", torch.randn(16000 * 63 + 77) / 10, 16000)
    paths = [corpus.dev[0].audio, str(long)]
    status, _, err = cli("features", *paths, "gone.wav", "--out", tmp_path / "npy")
    assert status == 1 and "gone.wav" in err
    assert not cli(
        "features", *paths, "--out", tmp_path / "ark", "--format", "ark", "--frontend", "mfcc", "--set", "deltas=2"
    )[0]
    places = dict(line.split() for line in (tmp_path / "ark/feats.scp").read_text().splitlines())
    for path, key in zip(paths, [corpus.dev[0].id, "long"]):
        wave, data = (
            asrkit.read_audio(path),
            (tmp_path / "ark/feats.ark").read_bytes()[int(places[key].rpartition(":")[2]) :],
        )
        mark, _, rows, _, columns = struct.unpack_from("<5sbibi", data)
        found = (
            np.load(tmp_path / f"npy/{key}.npy"),
            np.frombuffer(data, "<f4", rows * columns, 15).reshape(rows, columns),
        )
        for matrix, frontend in zip(found, (LogMel(), MFCC(deltas=2))):
            np.testing.assert_allclose(matrix, frontend(wave[None], torch.tensor([len(wave)]))[0][0], atol=1e-3)
        assert mark == b"\0BFM "
    assert "exists already" in cli("features", *paths, "--out", tmp_path / "npy")[2]


def test_a_model_gives_its_frame_scores(ctc_run, corpus, cli, tmp_path):
    cli("features", (u := corpus.dev[0]).audio, "--out", tmp_path, "--model", ctc_run)
    expected = asrkit.load(ctc_run).frame_scores([asrkit.read_audio(u.audio)])[0][0]
    np.testing.assert_allclose(np.load(tmp_path / f"{u.id}.npy"), expected, atol=1e-4)


def test_plot_draws_speech_silence_and_a_blip(gmm_run, corpus, cli, tmp_path):
    soundfile.write(tmp_path / "$zeros^^$.wav", np.zeros(4000), 8000)
    soundfile.write(tmp_path / "blip.wav", np.ones(20) / 2, 44100)
    for number, options in enumerate(
        [[corpus.dev[0].audio, "--model", gmm_run], [tmp_path / "$zeros^^$.wav"], [tmp_path / "blip.wav"]]
    ):
        assert not cli("plot", *options, "--out", tmp_path / f"{number}.png")[0]
    assert imread(tmp_path / "0.png").shape[0] > imread(tmp_path / "1.png").shape[0] > 900
    assert "exists already" in cli("plot", corpus.dev[0].audio, "--out", tmp_path / "0.png")[2]


def test_vtln_helps_a_much_shorter_tract(gmm_run, corpus):
    model, utterances = asrkit.load(gmm_run), [u for u in corpus.test if u.extra["warp"] < 1.12][:12]
    waves = [resample(asrkit.read_audio(u.audio), 135, 100) for u in utterances]
    errors = [
        model.scorer.record((u.text, system.transcribe(wave).text) for u, wave in zip(utterances, waves))["error_rate"]
        for system in (model, model.using(vtln=True))
    ]
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(
    "options", [["frontend=learned", "vtln=true", "augment.tract_warp=0.1"], ["frontend=arma", "frontend.pitch=true"]]
)
def test_a_front_end_trains_and_loads(options, tiny, corpus, cli, tmp_path):
    run = train(tmp_path / "run", *tiny, *TINY_LSTM, "trainer.max_steps=3", *options)
    assert not cli("plot", corpus.dev[0].audio, "--model", run, "--text", "big bat", "--out", tmp_path / "p.png")[0]
    if "vtln=true" in options:
        assert asrkit.load(run).vtln and weights(run)["frontend.moves"].any()
        assert "Learned filters" in (run / "report.html").read_text()
