"""Reading audio files as mono tensors at a chosen rate."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor

from asrkit.files import StrPath
from asrkit.records import Utterance

SUFFIXES = (".wav", ".flac", ".sph", ".ogg", ".opus", ".mp3")
RATES = range(1000, 768_001)
END_TOLERANCE = 0.05  # Seconds by which a segment may pass the end of its file, since people round their times.
_UNKNOWN_SIZE = 0x7FF00000  # Programs that write to a pipe put a huge size in the header.
_BLOCK = 1 << 22


@contextmanager
def _opened(path: StrPath) -> Iterator[soundfile.SoundFile]:
    try:
        with open(path, "rb") as stream:
            header = stream.read(1024)
    except OSError as error:
        raise type(error)(f"{path}: {error.strerror}.") from None
    if header.startswith(b"NIST_1A") and b"shorten" in header:
        raise ValueError(f"{path}: this SPHERE file is shorten-compressed. Convert it with `sph2pipe -f wav`.")
    try:
        with soundfile.SoundFile(path) as sound:
            wave = re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
            sphere = re.search(rb"^sample_count -i (\d+)", header, re.MULTILINE) if sound.format == "NIST" else None
            if (wave and int(wave[2]) + 64 < int(wave[1]) < _UNKNOWN_SIZE) or (
                sphere and sound.frames * sound.channels < int(sphere[1])
            ):
                raise ValueError(f"{path}: the file is cut short; it holds less audio than its header says.")
            if sound.samplerate not in RATES:
                raise ValueError(f"{path}: a sample rate of {sound.samplerate} Hz is outside 1 to 768 kHz.")
            yield sound
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".") if header else "the file is empty"
        raise ValueError(f"{path}: not readable as WAV, FLAC, SPHERE, Ogg or MP3 ({cause}).") from None


def _extent(sound: soundfile.SoundFile, start: float, end: float | None, channel: int | None) -> tuple[int, int]:
    rate = sound.samplerate
    if not sound.frames:
        raise ValueError(f"{sound.name}: the file holds no samples.")
    if not 0 <= (channel or 0) < sound.channels:
        raise ValueError(f"{sound.name}: it has no channel {channel}; its {sound.channels} count from 0.")
    first, last = round(start * rate), sound.frames if end is None else round(end * rate)
    if not 0 <= first < min(last, sound.frames) or last > sound.frames + END_TOLERANCE * rate:
        raise ValueError(f"{sound.name}: {start:g} to {last / rate:g} s is not inside its {sound.frames / rate:g} s.")
    return first, min(last, sound.frames)


def _mono(sound: soundfile.SoundFile, count: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Read in blocks, so that a false length in a header cannot ask for more memory than the file fills."""
    while count > 0 and len(block := sound.read(min(count, _BLOCK // sound.channels), dtype="float32", always_2d=True)):
        count -= len(block)
        if sound.subtype in ("FLOAT", "DOUBLE") and not np.isfinite(block).all():
            raise ValueError(f"{sound.name}: some samples are NaN or infinite.")
        if sound.channels == 1 or channel is not None:
            yield np.ascontiguousarray(block[:, channel or 0])
        else:
            yield block @ np.full(sound.channels, 1 / sound.channels, np.float32)


def audio_seconds(path: StrPath, start: float = 0.0, end: float | None = None, channel: int | None = None) -> float:
    """The length of a file or segment. Raises as `read_audio` would for a file that is damaged in the usual ways."""
    with _opened(path) as sound:
        first, last = _extent(sound, start, end, channel)
        if sound.subtype in ("FLOAT", "DOUBLE") or sound.format == "FLAC":
            sound.seek(last - 1 if sound.format == "FLAC" else first)
            for _ in _mono(sound, last - sound.tell()):
                pass
        return (last - first) / sound.samplerate


def native_rate(path: StrPath) -> int:
    with _opened(path) as sound:
        return sound.samplerate


def audio_form(path: StrPath) -> str:
    with _opened(path) as sound:
        channels = "mono" if sound.channels == 1 else f"{sound.channels} channels"
        return f"{sound.format} at {sound.samplerate:,} Hz, {channels}"


def read_audio(
    path: StrPath, sample_rate: int = 16000, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Tensor:
    """A file, or from `start` to `end` seconds, as (samples,) float32: one `channel` or their mean, resampled."""
    with _opened(Path(path)) as sound:
        first, last = _extent(sound, start, end, channel)
        if first:
            sound.seek(first)
        blocks, rate = list(_mono(sound, last - first, channel)), sound.samplerate
    if not blocks:
        raise ValueError(f"{path}: the file holds no samples.")
    return resample(torch.from_numpy(blocks[0] if len(blocks) == 1 else np.concatenate(blocks)), rate, sample_rate)


def read_part(u: Utterance, sample_rate: int, start: float = 0.0, end: float | None = None) -> Tensor:
    """An utterance, or what lies between two of its times."""
    return read_audio(u.audio, sample_rate, u.start + start, u.end if end is None else u.start + end, u.channel)


def seconds_of(u: Utterance) -> float:
    return audio_seconds(u.audio, u.start, u.end, u.channel)


def resample(wave: Tensor, source: int, target: int, width: int = 16) -> Tensor:
    """Change the rate of (samples,) with a sinc filter of `width` zero crossings to each side."""
    if source == target:
        return wave
    if source * target // math.gcd(source, target) ** 2 > 1 << 21:
        # A rate such as 44,101 Hz would need a filter for each of thousands of phases. The FFT needs none.
        size = max(1, round(len(wave) * target / source))
        return torch.fft.irfft(torch.fft.rfft(wave, norm="forward"), size, norm="forward")
    with torch.autocast("cpu", enabled=False):
        return _resampler(source, target, width)(wave)


@lru_cache(maxsize=32)
def _resampler(source: int, target: int, width: int) -> torch.nn.Module:
    from torchaudio.transforms import Resample

    with torch.inference_mode(False):
        return Resample(source, target, lowpass_filter_width=width)
