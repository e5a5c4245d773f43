import numpy as np
import parselmouth
import pytest
import torch
from scipy import linalg, signal

import asrkit
from asrkit.data.corpora import load_corpus
from asrkit.frontends import LogMel, arma, cepstral_pitch, lifter, lpc, real_cepstrum
from asrkit.frontends.cepstrum import log_power
from asrkit.frontends.mel import mel, unwarped


def roots(*resonances):
    """The polynomial with these (Hz, bandwidth) pairs at 16 kHz."""
    z = [np.exp(np.pi * (2j * sign * hertz - width) / 16000) for hertz, width in resonances for sign in (1, -1)]
    return np.poly(z).real


def vowel(pitch, formants=((730, 80), (1090, 90), (2440, 120))):
    harmonics = np.arange(1, 7500 // pitch)[:, None]
    wave = signal.lfilter(
        [1], roots(*formants), (np.cos(2 * np.pi * pitch * harmonics * np.arange(8000) / 16000) / harmonics).sum(0)
    )
    return torch.from_numpy(0.5 * wave / np.abs(wave).max()).float()


@pytest.mark.parametrize("pitch", [75, 100, 120, 200, 233, 400])
@pytest.mark.parametrize(
    "formants", [((730, 80), (1090, 90), (2440, 120)), ((270, 60), (2290, 90)), ((300, 60), (870, 80))]
)
def test_the_pitch_of_a_vowel_is_within_one_percent(pitch, formants):
    found = cepstral_pitch(vowel(pitch, formants), 16000)
    assert len(found) == 48 and found[3:-3].tolist() == pytest.approx([pitch] * 42, rel=0.01)


@pytest.mark.parametrize("wave", [torch.zeros(8000), torch.full((8000,), 0.5), vowel(200)[:300], torch.zeros(1)])
def test_silence_an_offset_and_less_than_a_window_have_no_pitch(wave):
    assert not cepstral_pitch(wave, 16000).any()


def test_noise_has_almost_no_pitch_and_appended_pitch_has_a_gradient():
    assert (cepstral_pitch(0.1 * torch.randn(32000), 16000) > 0).float().mean() < 0.02
    wave = vowel(120)[None].requires_grad_()
    x = LogMel(pitch=True)(wave, torch.tensor([8000]))[0][0, 20]
    x[40].backward()
    assert 150 * x[40].exp().item() == pytest.approx(120, rel=0.01) and wave.grad.any()


def test_pitch_agrees_with_praats(corpora):
    pairs = []
    for u in load_corpus("timit_sample", corpora / "timit_sample").test:
        ours = cepstral_pitch(wave := asrkit.read_audio(u.audio), 16000).numpy()
        track = parselmouth.Sound(wave.double().numpy(), 16000).to_pitch(0.01)
        pairs += zip(ours, np.nan_to_num([track.get_value_at_time(t) for t in LogMel().clock.middles(len(ours))]))
    ours, theirs = np.array(pairs).T
    both = (ours > 0) & (theirs > 0)
    assert (np.abs(ours[both] / theirs[both] - 1) > 0.2).mean() < 0.05 and both.sum() > 0.8 * (theirs > 0).sum()


def test_liftering_parts_the_formants_from_the_harmonics():
    frame = vowel(125)[1000:1640].double() * torch.hamming_window(640)
    envelope, excitation = lifter(real_cepstrum(frame, 1024), 40)
    torch.testing.assert_close(envelope + excitation, log_power(frame, 1024))
    assert 600 < envelope[20:].argmax().add(20) * 15.625 < 1200 and (excitation[8:100:8] > excitation[12:104:8]).all()


def test_lpc_is_the_toeplitz_solution_and_always_stable():
    frames = torch.cat([torch.randn(3, 400), vowel(120)[None, :400] + 0.01 * torch.randn(400)]).double()
    for frame, a in zip(frames.numpy(), lpc(frames, 16)[0]):
        lags = np.correlate(frame, frame, "full")[399:416]
        np.testing.assert_allclose(-a[1:], linalg.solve_toeplitz(lags[:-1], lags[1:]), atol=1e-5)
    tones = (torch.arange(400) * torch.rand(20, 1) * 3).sin() * torch.hann_window(400)
    hard = torch.cat([tones, torch.zeros(1, 400), torch.ones(1, 400), torch.eye(1, 400), 1e4 * tones.sign()])
    assert all(np.abs(np.roots(a)).max(initial=0) < 1 for a in lpc(hard, 24)[0].numpy())


@pytest.mark.parametrize("zero", [700, 1000, 1800])
def test_arma_finds_a_nasal_zero_and_fits_better_than_lpc(zero):
    b, a = roots((zero, 150)), roots((280, 100), (1350, 150), (2500, 200))
    frame = torch.from_numpy(signal.lfilter(b, a, np.eye(1, 512)))
    numerator, denominator = arma(real_cepstrum(frame, 1024), 6, 2, 128)
    assert np.angle(np.roots(numerator[0])).max() * 8000 / np.pi == pytest.approx(zero, rel=0.05)
    shapes = log_power(numerator, 1024) - log_power(denominator, 1024), -log_power(lpc(frame, 8)[0], 1024)
    with_zeros, without = ((shape - log_power(frame, 1024)).std() for shape in shapes)
    assert with_zeros < without / 3


def test_a_warp_undoes_a_shorter_tract():
    formants, frontend = np.array([(500, 80), (1500, 90), (2500, 120)]), LogMel()
    man, child = (vowel(60, factor * formants)[None] for factor in (1, 1.35))
    spectra = [
        frontend(x, torch.tensor([8000]), w)[0][0, 20, :26]
        for x, w in ((man, None), (child, None), (child, torch.tensor([1.35])))
    ]
    assert (spectra[2] - spectra[0]).std() < (spectra[1] - spectra[0]).std() / 4
    torch.testing.assert_close(frontend(man, torch.tensor([8000]), torch.ones(1))[0][0, 20, :26], spectra[0])


def test_children_need_a_warp_of_1_35_against_men(samples):
    table = np.genfromtxt(samples / "formats/vowels/pb52.tsv", dtype=str, skip_header=1, delimiter="\t")
    men, children = (
        torch.tensor(
            np.stack(
                [
                    table[(table[:, 0] == kind) & (table[:, 3] == v), 5:].astype(float).mean(0)
                    for v in np.unique(table[:, 3])
                ]
            )
        )
        for kind in "mc"
    )
    warp = torch.ones((), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.SGD([warp], 0.3)
    for _ in range(60):
        optimizer.zero_grad()
        ((mel(unwarped(children, warp, 8000)) - mel(men)) / 1000).square().mean().backward()
        optimizer.step()
    assert warp.item() == pytest.approx(1.35, abs=0.02) and 17.5 / warp.item() == pytest.approx(13, abs=0.2)
