"""`asrkit align`."""

import logging
from collections import Counter
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from asrkit.cli import options
from asrkit.console import lasting, track

log = logging.getLogger(__name__)


class Format(StrEnum):
    textgrid = "textgrid"
    ctm = "ctm"
    phn = "phn"


def align(
    model: options.Model,
    corpus: options.Corpus,
    out: Annotated[Path, Option(metavar="DIR", help="Where the new files go.")],
    format: Annotated[Format, Option(case_sensitive=False)] = Format.textgrid,
    words: Annotated[bool, Option("--words", help="Align the words even where the corpus gives phones.")] = False,
    lexicon: Annotated[str | None, Option(metavar="FILE", help="Pronunciations to add to the model's own.")] = None,
    vtln: options.Vtln = None,
    root: options.Root = None,
    device: options.Device = None,
    precision: options.Precision = None,
    imports: options.Imports = None,
) -> None:
    """Find where each word and phone of the transcripts lies in the audio."""
    with lasting():
        from asrkit.aligning import align_all
        from asrkit.alignment.writer import Writer
        from asrkit.data.corpora import read_utterances

    problems: list[str] = []
    utterances = [replace(u, phones=None) if words else u for u in read_utterances(corpus, root, problems=problems)]
    writer, recognizer = (
        Writer(out, format, utterances),
        options.open_model(model, imports, device, precision).using(vtln),
    )
    if lexicon:
        recognizer.aligner.script.extend(lexicon)
    unknown, doubtful, aligned = Counter[str](), [], 0
    for _, (u, found) in zip(track(utterances, "Aligning"), align_all(recognizer, utterances)):
        failed = isinstance(found, Exception) or not (found.words or found.phones)
        writer.add(u, None if failed else found)
        if failed:
            cause = str(found).rstrip(".") if isinstance(found, Exception) else "the transcript is empty"
            problems.append(f"{u.name}: {cause}.")
            continue
        aligned += 1
        problems += [f"{u.name}: {found.note}."] * bool(found.note)
        unknown.update(found.unknown)
        doubtful += [f"{u.name}: confidence {found.confidence:.2f}"] * found.doubtful
    if unknown:
        listed = ", ".join(f"{word} ({count})" for word, count in unknown.most_common())
        log.warning(f"The model cannot say these, so they are timed by what is around them: {listed}")
    if doubtful:
        log.warning("\n  ".join([f"{len(doubtful)} transcripts may not fit their audio:", *sorted(doubtful)]))
    for problem in problems:
        log.error(problem)
    log.info(f"Aligned {aligned:,} of {len(utterances):,} utterances into {out}")
    if problems:
        raise Exit(1)
