import numpy as np
import pytest
import soundfile
import torch

from asrkit import read_audio
from asrkit.data.augment import DRAWS, Augmentation, change_speed
from asrkit.data.batching import Buckets


def tone(rate, hertz=440):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)


@pytest.mark.parametrize(
    "name, rate, kind",
    [
        ("a.wav", 8000, None),
        ("a.flac", 44100, None),
        ("a.sph", 16000, "NIST"),
        ("a.ogg", 48000, None),
        ("a.mp3", 22050, None),
        ("b.wav", 44101, None),
    ],
)
def test_every_format_and_rate_gives_the_same_mono_wave(tmp_path, name, rate, kind):
    soundfile.write(tmp_path / name, np.stack([1.5 * tone(rate), 0.5 * tone(rate)], 1), rate, format=kind)
    wave = read_audio(tmp_path / name)
    assert wave.dtype == torch.float32 and wave.shape == (16000,)
    np.testing.assert_allclose(wave[800:-800], tone(16000)[800:-800], atol=0.02)


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda data: b"", "empty"),
        (lambda data: b"hello" * 100, "not readable"),
        (lambda data: data[:9000], "cut short"),
        (lambda data: data.replace(b"-s3 pcm", b"-s26 pcm,embedded-shorten-v2.00"), "sph2pipe"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, spoil, cause):
    soundfile.write(path := tmp_path / "a.sph", tone(16000), 16000, format="NIST")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.sph: .*{cause}"):
        read_audio(path)


def test_other_toolkits_sphere_files(samples):
    folder, original = samples / "formats" / "sphere", read_audio(samples / "formats" / "htk_features" / "test.wav")
    assert torch.equal(read_audio(folder / "stereo.sph"), read_audio(folder / "stereo.wav"))
    for name, error in (("pcm_le", 0), ("pcm_be", 0), ("ulaw", 504)):
        assert (read_audio(folder / f"{name}.sph") - original).abs().max() * 32768 == error


def test_speed_moves_length_and_pitch():
    faster = change_speed(torch.from_numpy(tone(16000)).float(), 1.1)
    assert len(faster) == pytest.approx(16000 / 1.1, abs=1)
    assert torch.fft.rfft(faster, 16000).abs().argmax() == 484


def test_masks_hide_whole_bands_and_stretches_inside_each_utterance():
    augmentation, lengths = Augmentation(freq_masks=2, time_masks=2), torch.tensor([300, 100])
    hidden = augmentation.apply(torch.ones(2, 300, 40), lengths, torch.rand(2, *DRAWS), 0.01, False) == 0
    bands, stretches = hidden.all(1), hidden.all(2)
    assert torch.equal(hidden, bands[:, None] | stretches[..., None]) and not stretches[1, 100:].any()
    assert 0 < bands.sum(1).max() <= 16 and 0 < stretches.sum(1).max() <= 60


def test_batches_keep_their_budget_and_hold_everything_once():
    seconds = np.random.default_rng(0).uniform(0.5, 12, 500)
    buckets = Buckets(seconds, 40)
    first, second = buckets.epoch(0, 0), buckets.epoch(0, 1)
    assert first == buckets.epoch(0, 0) != second and len(first) == len(second) == len(buckets)
    assert sorted(index for batch in first for index in batch) == list(range(500))
    assert max(len(batch) * seconds[batch].max() for batch in first) <= 40
