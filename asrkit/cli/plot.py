"""`asrkit plot`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asrkit.cli import options
from asrkit.console import lasting
from asrkit.files import check_new, replacing

log = logging.getLogger(__name__)

LONGEST = 40.0
SUFFIXES = (".png", ".pdf", ".svg")


def plot(
    audio: Annotated[Path, Argument(help="An audio file.")],
    out: Annotated[Path, Option(metavar="FILE.png", help="The new picture: PNG, PDF or SVG.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Add its posteriors and alignment.")] = None,
    text: Annotated[str | None, Option(metavar="WORDS", help="What to align. Default: what the model hears.")] = None,
    at: Annotated[
        float | None, Option(metavar="SECONDS", help="The frame whose spectrum is drawn. Default: the loudest.")
    ] = None,
    start: Annotated[float, Option(metavar="SECONDS", min=0)] = 0.0,
    end: Annotated[float | None, Option(metavar="SECONDS", help=f"At most {LONGEST:g} after the start.")] = None,
    imports: options.Imports = None,
) -> None:
    """Draw the waveform, spectrograms, log-mel energies and pitch on one time axis, and one frame's envelopes."""
    if out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{out}: name the picture {', '.join(SUFFIXES)}.")
    check_new(out)
    if text and not model:
        raise ValueError("--text needs --model, to align it.")
    with lasting():
        from asrkit.data.audio import audio_seconds, native_rate, read_audio
        from asrkit.reports.speech import speech_figure

    if (seconds := audio_seconds(audio, start, end)) > LONGEST:
        if end is not None or text:
            raise ValueError(f"{audio}: a picture holds {LONGEST:g} s, not {seconds:.0f}. Choose --start and --end.")
        log.info(f"{audio}: drawing {LONGEST:g} of its {start + seconds:.0f} s. --start and --end choose another part.")
        end, seconds = start + LONGEST, LONGEST
    if at is not None and not start <= at <= start + seconds:
        raise ValueError(f"--at {at:g} is not between {start:g} and {start + seconds:g} s.")
    rate, recognizer = (
        min(max(native_rate(audio), 8000), 16000),
        options.open_model(model, imports, "cpu", None) if model else None,
    )
    figure = speech_figure(read_audio(audio, rate, start, end), rate, audio.name, start, at, recognizer, text)
    with replacing(out) as temporary:
        figure.savefig(temporary)
