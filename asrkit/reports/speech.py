"""The picture of one recording."""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from asrkit.data.audio import resample
from asrkit.frontends import ARMA, LPC, Cepstrum, Learned, LogMel, cepstral_pitch
from asrkit.frontends.cepstrum import log_power
from asrkit.heads import Templates
from asrkit.recognizer import Recognizer
from asrkit.reports.panels import DECIBELS, draw_filters, draw_frames, draw_posteriors, draw_spectrogram, draw_tiers

MARK = "#c0392b"


def _draw_envelopes(axes: Any, frame: Tensor, rate: int) -> None:
    plain = Cepstrum(sample_rate=rate)
    spectrum = log_power(plain.windowed(frame, plain.fft_size), plain.fft_size, plain.floor)[0]
    axes.plot(plain.hertz, DECIBELS * spectrum, color="0.65", linewidth=0.8, label="spectrum")
    for name, frontend in (("cepstral", plain), ("LPC", LPC(sample_rate=rate)), ("ARMA", ARMA(sample_rate=rate))):
        axes.plot(plain.hertz, DECIBELS * frontend.envelope(frame)[0], linewidth=1.4, label=name)
    axes.set(xlabel="Frequency (Hz)", ylabel="Level after pre-emphasis (dB)", xlim=(0, rate / 2))
    axes.legend(ncols=4, fontsize=8)


def _tiers(recognizer: Recognizer, wave: Tensor, text: str | None) -> dict[str, Any]:
    if not text and (isinstance(recognizer.model.head, Templates) or recognizer.scorer.metric == "per"):
        return {"heard": recognizer.transcribe(wave).words}
    found = recognizer.align(wave, text or recognizer.transcribe(wave).text)
    return {"words" if text else "heard": found.words, "tokens": found.phones}


@torch.no_grad()
def speech_figure(
    wave: Tensor, rate: int, title: str, start: float, at: float | None, recognizer: Recognizer | None, text: str | None
) -> Figure:
    """`start` is the time of the first sample, and `at` that of the frame whose spectrum is drawn."""
    heights = {
        "Waveform": 0.9,
        "Wide band\n(kHz)": 1.5,
        "Narrow band\n(kHz)": 1.5,
        "Log-mel\n(filter)": 1.2,
        "Pitch\n(Hz)": 1,
    }
    heights |= {"Posteriors": 2.2, "": 0.5} if recognizer else {}
    figure = Figure((12, sum(heights.values()) + 3.4), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=[sum(heights.values()) + 0.8, 2.6], squeeze=False)[:, 0]
    rows = above.subplots(len(heights), sharex=True, height_ratios=list(heights.values()))
    above.suptitle(title, parse_math=False)
    bands = torch.nn.functional.pad(wave, (0, -len(wave) % (width := 1 + len(wave) // 4000))).view(-1, width)
    rows[0].fill_between(
        start + np.arange(len(bands)) * width / rate, *bands.aminmax(dim=1), color="0.2", linewidth=0.5
    )
    for axes, window_ms in zip(rows[1:3], (5, 40)):
        draw_spectrogram(axes, wave, rate, window_ms, start)
    mel = LogMel(sample_rate=rate)
    energies = mel(wave[None], torch.tensor([len(wave)]))[0][0]
    draw_frames(rows[3], energies.numpy(), mel.clock, start, mel.output_dim, cmap="magma")
    times, pitch = start + mel.clock.middles(len(energies)), cepstral_pitch(wave, rate).numpy()
    rows[4].plot(times[pitch > 0], pitch[pitch > 0], ".", markersize=3)
    rows[4].set_ylim(50, max(250, 1.1 * pitch.max()))
    if recognizer:
        heard = resample(wave, rate, recognizer.model.sample_rate)
        draw_posteriors(rows[5], recognizer, heard, start)
        draw_tiers(rows[6], _tiers(recognizer, heard, text), start)
    frame = int(energies.mean(1).argmax() if at is None else np.abs(times - at).argmin())
    for axes, name in zip(rows, heights):
        axes.set_ylabel(name)
        axes.axvline(times[frame], color=MARK, linewidth=0.7, linestyle=":")
    rows[-1].set(xlabel="Time (s)", xlim=(start, start + len(wave) / rate))
    learned = recognizer and isinstance(recognizer.model.frontend, Learned)
    spectrum, *filters = below.subplots(1, 1 + bool(learned), squeeze=False)[0]
    _draw_envelopes(spectrum, mel.framed(wave)[[frame]], rate)
    spectrum.set_title(f"The frame at {times[frame]:.2f} s", fontsize=10, color=MARK)
    if recognizer and learned:
        draw_filters(filters[0], recognizer.model.frontend)
    return figure
