"""Strings of words, joined from recordings of single words."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from asrkit.data.audio import read_audio
from asrkit.data.augment import non_speech
from asrkit.files import write_text
from asrkit.records import Utterance

LONGEST_GAP = 0.3  # Seconds.
NOISE_DECIBELS = (-60, -30)  # Of a gap, against the loudest sample.


def write_strings(
    manifest: Path, utterances: Sequence[Utterance], sample_rate: int, sizes: tuple[int, int], seed: int = 0
) -> None:
    """Use each utterance once, but for a speaker's last few, in strings of `sizes[0]` to `sizes[1]` by one speaker.

    Half of the strings have no gaps. The others have gaps of silence or faint noise around and between their words.
    """
    rng, by_speaker, rows = np.random.default_rng(seed), defaultdict(list), list[str]()
    for u in utterances:
        by_speaker[u.speaker].append(u)
    (folder := manifest.with_suffix("")).mkdir(parents=True, exist_ok=True)
    for speaker, own in by_speaker.items():
        own = [own[index] for index in rng.permutation(len(own))]
        while len(own) >= sizes[0]:
            chosen = [own.pop() for _ in range(min(len(own), rng.integers(sizes[0], sizes[1] + 1)))]
            waves = [read_audio(u.audio, sample_rate, u.start, u.end).numpy() for u in chosen]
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
            audio = f"{folder.name}/{folder.name}-{len(rows):05}.wav"
            soundfile.write(manifest.parent / audio, whole, sample_rate, "PCM_16")
            row = {"audio": audio, "text": " ".join(u.text for u in chosen), "speaker": speaker, "word_spans": spans}
            rows.append(json.dumps(row | {"duration": len(whole) / sample_rate}) + "\n")
    write_text(manifest, "".join(rows))
