"""`asrkit transcribe`."""

import json
import logging
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from asrkit import labels
from asrkit.cli import options
from asrkit.console import lasting, track
from asrkit.files import check_new, output_path, write_text
from asrkit.records import Hypothesis, Span, Utterance

log = logging.getLogger(__name__)


class Format(StrEnum):
    text = "text"
    jsonl = "jsonl"
    ctm = "ctm"
    srt = "srt"
    vtt = "vtt"


def transcribe(
    model: options.Model,
    inputs: options.Inputs,
    search: options.Search = None,
    lm: options.Lm = None,
    lexicon: options.Lexicon = None,
    grammar: options.Grammar = None,
    num_words: options.NumWords = None,
    rescore: options.Rescore = None,
    beam: options.Beam = None,
    lm_weight: options.LmWeight = None,
    bonus: options.Bonus = None,
    nbest: Annotated[int, Option(metavar="N", min=1, help="How many hypotheses to print, as text or jsonl.")] = 1,
    format: Annotated[Format, Option(case_sensitive=False, help="All but text have word times.")] = Format.text,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write a new file for each input instead of printing.")
    ] = None,
    vtln: options.Vtln = None,
    root: options.Root = None,
    device: options.Device = None,
    precision: options.Precision = None,
    imports: options.Imports = None,
) -> None:
    """Print `id words...` for each input, in the order given."""
    with lasting():
        from asrkit.data.inputs import read_inputs

    utterances = read_inputs(inputs, root)
    if format in (Format.srt, Format.vtt) and len(utterances) > 1 and out is None:
        raise ValueError(f"Each recording needs its own {format} file. Add --out DIR.")
    if nbest > 1 and format not in (Format.text, Format.jsonl):
        raise ValueError(f"{format} cannot hold an N-best list. Use --format text or jsonl.")
    suffix = "txt" if format == Format.text else str(format)
    paths = [output_path(out, u.id, suffix) for u in utterances] if out else []
    check_new(*paths)
    recognizer = options.open_model(model, imports, device, precision).using(
        search=search,
        lm=lm,
        lexicon=lexicon,
        grammar=grammar,
        num_words=num_words,
        rescore=rescore,
        beam=beam,
        lm_weight=lm_weight,
        bonus=bonus,
        nbest=nbest,
        vtln=vtln,
    )
    failures, results = 0, recognizer.transcribe_all(utterances, nbest, times=format != Format.text)
    for index, (utterance, result) in enumerate(zip(track(utterances, "Transcribing"), results)):
        if isinstance(result, Exception):
            log.error(f"{utterance.origin}: {result}" if utterance.origin else result)
            failures += 1
            continue
        if note := next((hypothesis.note for hypothesis in result if hypothesis.note), None):
            log.warning(f"{utterance.name}: {note}.")
        if out:
            write_text(paths[index], _formatted(utterance, result, format, nbest))
        else:
            print(_formatted(utterance, result, format, nbest), end="", flush=True)
    if failures:
        raise Exit(1)


def _formatted(utterance: Utterance, ranked: list[Hypothesis], format: Format, nbest: int) -> str:
    if format == Format.text:
        keys = [f"{utterance.id}-{rank + 1}" for rank in range(nbest)] if nbest > 1 else [utterance.id]
        return "".join(f"{key} {hypothesis.text}".rstrip() + "\n" for key, hypothesis in zip(keys, ranked))
    if format == Format.jsonl:
        row = {"id": utterance.id, **_plain(ranked[0])} | ({"nbest": list(map(_plain, ranked))} if nbest > 1 else {})
        return json.dumps(row, ensure_ascii=False) + "\n"
    words = ranked[0].words
    return (
        labels.ctm(utterance.id, words)
        if format == Format.ctm
        else {"srt": labels.srt, "vtt": labels.vtt}[format](words)
    )


def _plain(hypothesis: Hypothesis) -> dict[str, Any]:
    def spans(items: list[Span]) -> list[dict[str, Any]]:
        return [
            {
                "label": s.label,
                "start": round(s.start, 4),
                "end": round(s.end, 4),
                "confidence": s.confidence and round(s.confidence, 4),
            }
            for s in items
        ]

    timed = {"words": spans(hypothesis.words), "token_spans": spans(hypothesis.token_spans)}
    parts = {
        name: value for name in ("acoustic", "language", "note") if (value := getattr(hypothesis, name)) is not None
    }
    score = hypothesis.score if math.isfinite(hypothesis.score) else None  # JSON has no infinity.
    return {"text": hypothesis.text, "score": score, **parts, "tokens": hypothesis.tokens, **timed}
