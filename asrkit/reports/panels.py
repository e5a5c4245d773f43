"""Panels over time, which `asrkit plot` and the report share. Users' text is never read as a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.frames import Clock
from asrkit.frontends.cepstrum import log_power
from asrkit.heads import HMM, Templates
from asrkit.recognizer import Recognizer
from asrkit.records import Span

DECIBELS = 10 / np.log(10)
RANGE = 65  # Decibels from white to black.
MOST_ROWS = 30


def draw_frames(axes: Any, x: np.ndarray, clock: Clock, start: float, top: float, **style: Any) -> None:
    """(T, D) values, the first dimension's at the bottom."""
    extent = start + clock.seconds(0), start + clock.seconds(len(x)), 0, top
    axes.imshow(x.T, origin="lower", aspect="auto", extent=extent, **{"cmap": "Greys"} | style)


def draw_spectrogram(axes: Any, wave: Tensor, rate: int, window_ms: float, start: float = 0.0) -> None:
    size, hop = round(rate * window_ms / 1000), max(rate // 1000, len(wave) // 1500)
    frames = torch.nn.functional.pad(wave.diff(prepend=wave[:1]), (size // 2, size)).unfold(0, size, hop)
    levels = DECIBELS * log_power(frames * torch.hann_window(size), max(256, 2 * size)).numpy()
    top = max(levels.max(), -30)
    draw_frames(axes, levels, Clock(hop / rate, -hop / rate / 2), start, rate / 2000, vmin=top - RANGE, vmax=top)


def draw_posteriors(axes: Any, recognizer: Recognizer, wave: Tensor, start: float = 0.0) -> None:
    """Of the likeliest tokens. An HMM's states, or a word's templates, are summed as if all were equally likely."""
    head, tokens = recognizer.model.head, recognizer.language.tokenizer.tokens
    scores, (length,) = recognizer.frame_scores([wave], transform=False)
    chances = (scores[0, :length].float().cpu() * (0.3 if getattr(head, "scale", 1) > 3 else 1)).softmax(1)
    if isinstance(head, HMM | Templates):
        chances = torch.zeros(len(chances), len(tokens)).index_add_(1, torch.from_numpy(head.owners), chances)
    peaks = chances.amax(0)
    rows = sorted(
        (row for row in peaks.argsort(descending=True)[:MOST_ROWS].tolist() if peaks[row] > 0.3),
        key=lambda row: int(chances[:, row].argmax()),
    ) or [0]
    style = {"cmap": "Blues", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    draw_frames(axes, chances[:, rows].numpy(), recognizer.model.clock, start, len(rows), **style)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [tokens[row] for row in rows], fontsize=6, parse_math=False)


def draw_tiers(axes: Any, tiers: dict[str, Sequence[Span]], start: float = 0.0) -> None:
    for row, spans in enumerate(tiers.values()):
        bars = [(start + span.start, span.end - span.start) for span in spans]
        axes.broken_barh(bars, (row - 0.45, 0.9), facecolors="#dbe9f6", edgecolors="#41729f", linewidth=0.6)
        for span in spans:
            axes.text(start + span.middle, row, span.label, ha="center", va="center", fontsize=7, parse_math=False)
    axes.set_yticks(range(len(tiers)), list(tiers))
    axes.set_ylim(len(tiers) - 0.5, -0.5)


def draw_filters(axes: Any, frontend: Any) -> None:
    """Where a learned filterbank's centres began, and where they are now, with their widths."""
    (centres, widths), numbers = (
        (x.detach().cpu().numpy() for x in frontend.bands()),
        np.arange(1, len(frontend.start[0]) + 1),
    )
    axes.errorbar(centres, numbers, xerr=widths, fmt="o", markersize=3, linewidth=1, label="learned, ± one deviation")
    axes.plot(frontend.start[0].cpu(), numbers, "x", color="#c0392b", markersize=4, label="at the start", zorder=3)
    axes.set(xlabel="Centre (Hz)", ylabel="Filter", xlim=(0, frontend.sample_rate / 2))
    axes.legend(fontsize=8, loc="lower right")
