"""Phones to sound: glottal pulses through gliding formants, with shaped noise for fricatives and bursts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asrkit.data.synthesis.language import PHONES
from asrkit.kernels.resonators import resonate
from asrkit.records import Span

SAMPLE_RATE = 16000
HOP = 16  # Samples in a step of the control tracks, which is a millisecond.
BANDWIDTHS = np.array([70.0, 100, 140, 220, 300])
HIGHEST = 7400  # No resonance may come nearer to the Nyquist frequency.


@dataclass(frozen=True)
class Voice:
    """A speaker.

    Attributes:
        pitch: mean fundamental frequency in Hz.
        warp: what every resonance is multiplied by: 17.5 cm over the length of the vocal tract.
        tempo: what every duration is multiplied by.
        openness: the share of a pitch period in which the glottis is open.
        accent: the seed of this speaker's own small shifts of each phone's formants.
    """

    pitch: float = 120.0
    warp: float = 1.0
    tempo: float = 1.0
    openness: float = 0.6
    accent: int = 0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Voice":
        warp = rng.uniform(0.88, 1.24)
        pitch = 115 * warp**3 * rng.uniform(0.85, 1.2)
        return cls(pitch, warp, rng.uniform(0.8, 1.2), rng.uniform(0.45, 0.75), int(rng.integers(1 << 30)))


def speak(phones: Sequence[str], voice: Voice, rng: np.random.Generator) -> tuple[np.ndarray, list[Span]]:
    """A clean wave at 16 kHz whose vowels have a level near 1, and the true time of each phone."""
    lengths = [round(PHONES[name].milliseconds * voice.tempo * rng.uniform(0.75, 1.3)) for name in phones]
    edges = np.cumsum([0, *lengths])
    accent = dict(zip(PHONES, np.random.default_rng(voice.accent).normal(1, 0.025, (len(PHONES), 3))))
    formants = np.tile(np.array([[0.0], [0], [0], [3400], [4400]]), edges[-1])
    voicing, noise, hiss, damping = np.zeros((4, edges[-1]))
    for name, start, end in zip(phones, edges, edges[1:]):
        phone, shift = PHONES[name], accent[name] * rng.normal(1, 0.025, 3)
        formants[:3, start:end] = (np.linspace(phone.formants, phone.towards or phone.formants, end - start) * shift).T
        voicing[start:end], hiss[start:end] = phone.voicing * rng.uniform(0.8, 1.2), phone.hiss
        damping[start:end] = 2.5 if phone.manner == "nasal" else 1
        if phone.manner == "stop":  # A closure, then a burst that dies away, more slowly if it is voiceless.
            burst = (end - start) // (4 if phone.voicing else 2)
            noise[end - burst : end] = phone.noise * np.linspace(1.5, 0.3, burst)
        else:
            noise[start:end] = phone.noise
    tract = _glottal_source(voice, edges[-1] * HOP, rng)
    hertz = np.minimum(voice.warp * np.stack([_smooth(track, 55) for track in formants]), HIGHEST)
    resonate(tract, hertz, BANDWIDTHS[:, None] * _smooth(damping, 9), HOP, SAMPLE_RATE)
    friction = np.diff(rng.normal(size=len(tract) + 1))
    hertz = np.minimum(voice.warp * hiss, HIGHEST)[None]
    resonate(friction, hertz, 400 + hertz / 5, HOP, SAMPLE_RATE)
    wave = _at_level(tract, voicing) + _at_level(friction, noise)
    return wave, [Span(name, int(a) / 1000, int(b) / 1000) for name, a, b in zip(phones, edges, edges[1:])]


def _glottal_source(voice: Voice, size: int, rng: np.random.Generator) -> np.ndarray:
    """The derivative of a cubic glottal pulse, with a falling, wandering pitch and a little breath."""
    wander = np.interp(np.arange(size), np.linspace(0, size, 12), rng.normal(0, 0.05, 12))
    pitch = voice.pitch * (np.linspace(1.08, 0.9, size) + wander)
    opened = np.minimum(np.cumsum(pitch / SAMPLE_RATE) % 1 / voice.openness, 1)
    flow = np.diff(opened**2 - opened**3, prepend=0)
    return flow / flow.std() + rng.normal(0, 0.03, size)


def _at_level(wave: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Replace the loudness that the resonators happened to give with the one that each step asks for."""
    loudness = np.sqrt(_smooth((wave.reshape(-1, HOP) ** 2).mean(1), 41))
    return wave * np.repeat(_smooth(level, 9) / loudness, HOP)


def _smooth(track: np.ndarray, width: int) -> np.ndarray:
    """Centred, so that a transition is half done at the true boundary."""
    window = np.hanning(width)
    return np.convolve(np.pad(track, width // 2, "edge"), window / window.sum(), "valid")
