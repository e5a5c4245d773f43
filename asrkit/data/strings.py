"""Strings of words, joined from recordings of single words."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import torch

from asrkit.data.audio import read_part
from asrkit.data.augment import change_speed, non_speech
from asrkit.files import write_text
from asrkit.records import Utterance

LONGEST_GAP = 0.3  # Seconds.
NOISE_DECIBELS = (-60, -30)  # Of a gap, against the loudest sample.
CUT = 0.15  # The greatest share that a word loses at each end.


def _recorded(wave: np.ndarray, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    size, times = 1 << (len(wave) + sample_rate // 4).bit_length(), np.arange(sample_rate // 4) / sample_rate
    echo = rng.normal(size=len(times)) * np.exp(-times / rng.uniform(0.02, 0.08)) * (times > 0.01)
    room = 1 + np.fft.rfft(echo / np.linalg.norm(echo), size) * rng.uniform(0, 0.7) * (rng.random() < 0.4)
    colour = np.interp(np.linspace(0, 1, len(room)) ** 0.5, np.linspace(0, 1, 6), rng.normal(0, 0.5, 6))
    wave = np.fft.irfft(np.fft.rfft(wave, size) * room * np.exp(colour))[: len(wave)]
    noise = non_speech(len(wave), rng).numpy()
    wave += noise * wave.std() / (noise.std() or 1) * 10 ** (-rng.uniform(12, 50) / 20)
    return 0.7 * wave / max(np.abs(wave).max(), 1e-6)


def write_strings(
    manifest: Path,
    utterances: Sequence[Utterance],
    sample_rate: int,
    sizes: tuple[int, int],
    seed: int = 0,
    varied: bool = False,
) -> None:
    """Use each utterance once, but for a speaker's last few, in strings of `sizes[0]` to `sizes[1]` by one speaker.

    Half of the strings have no gaps. The others have gaps of silence or faint noise around and between their words.
    With `varied`, each string has its own speed, room, microphone and noise, and words lose some of their ends.
    """
    rng, by_speaker, rows = np.random.default_rng(seed), defaultdict(list), list[str]()
    for u in utterances:
        by_speaker[u.speaker].append(u)
    (folder := manifest.with_suffix("")).mkdir(parents=True, exist_ok=True)
    for speaker, own in by_speaker.items():
        own = [own[index] for index in rng.permutation(len(own))]
        while len(own) >= sizes[0]:
            chosen = [own.pop() for _ in range(min(len(own), int(rng.integers(sizes[0], sizes[1] + 1))))]
            waves = [read_part(u, sample_rate).numpy() for u in chosen]
            if varied:
                speed, cuts = rng.uniform(0.87, 1.15), rng.uniform(-2, 1, (len(waves), 2)).clip(0) * CUT
                waves = [w[int(a * len(w)) : len(w) - int(b * len(w))] for w, (a, b) in zip(waves, cuts)]
                waves = [change_speed(torch.from_numpy(w), speed).numpy() for w in waves]
            gaps = (rng.uniform(0, LONGEST_GAP * sample_rate, len(waves) + 1) * (len(rows) % 2)).astype(int)
            whole = non_speech(gaps.sum() + sum(map(len, waves)), rng).numpy() * (rng.random() < 0.6)
            whole *= (
                max(np.abs(w).max() for w in waves) * 10 ** (rng.uniform(*NOISE_DECIBELS) / 20) / (whole.std() or 1)
            )
            spans, end = [], 0
            for u, wave, gap in zip(chosen, waves, gaps.tolist()):
                start, end = end + gap, end + gap + len(wave)
                whole[start:end] = wave
                spans.append((u.text, start / sample_rate, end / sample_rate))
            whole = _recorded(whole, sample_rate, rng) if varied else whole
            audio = f"{folder.name}/{folder.name}-{len(rows):05}.wav"
            soundfile.write(manifest.parent / audio, whole, sample_rate, "PCM_16")
            row = {"audio": audio, "text": " ".join(u.text for u in chosen), "speaker": speaker, "word_spans": spans}
            rows.append(json.dumps(row | {"duration": len(whole) / sample_rate}) + "\n")
    write_text(manifest, "".join(rows))
