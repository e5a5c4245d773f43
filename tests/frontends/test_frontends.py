import kaldi_native_fbank as knf
import numpy as np
import pytest
import torch
from torchaudio.functional import compute_deltas

import asrkit
from asrkit.frontends import ARMA, LPC, MFCC, Cepstrum, Learned, LogMel, Waveform

KALDI_FLOOR = torch.finfo(torch.float32).eps
FRONTENDS = [
    lambda: LogMel(normalize="mean"),
    lambda: LogMel(energy=True, normalize="corpus"),
    lambda: MFCC(deltas=2, normalize="utterance"),
    lambda: LogMel(pitch=True, level=True),
    lambda: Cepstrum(num_ceps=13),
    lambda: LPC(normalize="mean"),
    ARMA,
    lambda: Learned(spacing="random"),
    Waveform,
]


@pytest.mark.parametrize("kind", ["fbank", "mfcc"])
def test_features_are_kaldis(corpus, kind):
    wave = asrkit.read_audio(corpus.dev[0].audio)
    options = knf.FbankOptions() if kind == "fbank" else knf.MfccOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 40 if kind == "fbank" else 23
    peer = (knf.OnlineFbank if kind == "fbank" else knf.OnlineMfcc)(options)
    peer.accept_waveform(16000, (32768 * wave).tolist())
    expected = np.stack([peer.get_frame(index) for index in range(peer.num_frames_ready)])
    features, _ = (LogMel if kind == "fbank" else MFCC)(floor=KALDI_FLOOR)(wave[None], torch.tensor([len(wave)]))
    np.testing.assert_allclose(features[0], expected, atol=3e-3)


def test_log_mel_is_htks(samples):
    folder = samples / "formats" / "htk_features"
    expected = np.fromfile(folder / "test.wav.fbank_htk.1", ">f4", offset=12).reshape(142, 23)
    wave = asrkit.read_audio(folder / "test.wav")
    frontend = LogMel(23, low_hz=0, window="hamming", preemphasis=0, remove_dc=False)
    np.testing.assert_allclose(
        frontend(wave[None], torch.tensor([len(wave)]))[0][0, 10:-10], expected[10:-10], atol=2e-3
    )


def test_mfccs_and_their_deltas_are_htks(samples):
    folder = samples / "formats" / "htk_features"
    expected = np.fromfile(folder / "test.wav.fea_htk.1", ">f4", offset=12).reshape(142, 3, 13)
    wave = asrkit.read_audio(folder / "test.wav")
    frontend = MFCC(energy=False, deltas=2, low_hz=0, window="hamming", preemphasis=0, remove_dc=False)
    found = frontend(wave[None], torch.tensor([len(wave)]))[0].view(142, 3, 13).roll(-1, 2)  # HTK has C0 last.
    found[..., -1] *= 2**0.5
    np.testing.assert_allclose(found[10:-10], expected[10:-10], atol=1e-2)


def test_deltas_are_torchaudios():
    features, _ = MFCC(deltas=1)(0.1 * torch.randn(1, 4000), torch.tensor([4000]))
    torch.testing.assert_close(features[..., 13:], compute_deltas(features[..., :13].mT).mT, atol=1e-4, rtol=0)


@pytest.mark.parametrize("make", FRONTENDS)
def test_an_utterance_does_not_depend_on_its_batch(make):
    frontend, waves, lengths = make(), 0.1 * torch.randn(3, 200_000), torch.tensor([200_000, 8000, 100])
    waves[torch.arange(200_000) >= lengths[:, None]] = torch.nan
    together, counts = frontend(waves, lengths)
    for b in range(3):
        alone, count = frontend(waves[b : b + 1, : lengths[b]], lengths[b : b + 1])
        assert count == counts[b] == alone.shape[1] and not together[b, count:].any()
        torch.testing.assert_close(together[b, :count], alone[0], atol=5e-3, rtol=0)


def test_the_path_for_gpus_gives_the_same_features():
    frontend, waves, lengths = MFCC(), 0.1 * torch.randn(2, 3000), torch.tensor([3000, 700])
    waves[1, 700:] = torch.nan
    for warps in ([], [torch.tensor([0.8, 1.4])]):
        expected, counts = frontend(waves, lengths, *warps)
        torch.testing.assert_close(frontend._at_once(waves, lengths, counts, *warps), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("make", FRONTENDS)
def test_silence_a_constant_and_one_frame_give_finite_gradients(make):
    frontend, lengths = make(), torch.tensor([16000, 16000, 30, 16000, 16000])
    clipped = (9 * torch.arange(16000).mul(0.4).sin()).clamp(-1, 1)
    waves = torch.stack(
        [torch.zeros(16000), torch.full((16000,), 0.5), *torch.randn(2, 16000), clipped]
    ).requires_grad_()
    if hasattr(frontend, "normalizer"):
        frontend.normalizer.fit([frontend.unnormalized(waves[:3].detach(), lengths[:3])])
    features, _ = frontend(waves, lengths)
    (features * torch.randn_like(features)).sum().backward()
    assert features.isfinite().all() and waves.grad.isfinite().all() and waves.grad[3].any()


@pytest.mark.parametrize(
    "frontend",
    [
        MFCC(4, 5, sample_rate=1000, deltas=1),
        LPC(3, num_mels=4, sample_rate=1000),
        ARMA(2, 2, cutoff_ms=8, num_mels=4, sample_rate=1000),
        Learned(4, sample_rate=1000),
    ],
)
def test_the_gradient_reaches_the_waveform_and_the_warp_rightly(frontend):
    waves, warps = (0.1 * torch.randn(1, 40).double()).requires_grad_(), torch.tensor([1.13]).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, warp: frontend(x, torch.tensor([40]), warp)[0], (waves, warps), atol=1e-4)


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (LogMel, "num_mels", 300),
        (LogMel, "high_hz", 9000),
        (Learned, "high_hz", 9000),
        (Learned, "num_filters", 999),
        (LPC, "order", 500),
        (ARMA, "zeros", 0),
    ],
)
def test_impossible_filters_are_refused_by_name(cls, name, value):
    with pytest.raises(ValueError, match=f"{name}={value}"):
        cls(**{name: value})
