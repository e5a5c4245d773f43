"""Aligning utterances of any length with a recogniser, and writing the results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from asrkit import labels, tiers
from asrkit.alignment.forced import Aligner, snapped
from asrkit.alignment.long import shares
from asrkit.data.audio import audio_seconds, native_rate, read_part, seconds_of
from asrkit.data.formats.folder import RECORDING
from asrkit.data.pauses import LONG_SECONDS, pieces
from asrkit.files import output_path, write_text
from asrkit.records import Alignment, Span, Utterance

if TYPE_CHECKING:
    from asrkit.recognizer import Recognizer

SUFFIXES = {"textgrid": "TextGrid", "ctm": "ctm", "phn": "phn"}
Read = Callable[[float, float], Tensor]


def _transcribed(aligner: Aligner, u: Utterance, run: Callable[[Sequence[str], bool], Alignment]) -> Alignment:
    """From the phones if there are any and the model has phones. Its words are then fitted to them."""
    words = aligner.script.words(u.text)
    if not u.phones or (words and aligner.script.tokenizer.kind != "phone"):
        return run(words, False)
    found = run(u.phones, True)
    try:
        return replace(found, words=snapped(run(words, False).words, found.phones))
    except ValueError as error:  # The phones were what was asked for, and the model may have no lexicon that fits.
        return replace(found, note=f"its phones are aligned but not its words: {str(error).rstrip('.')}")


def align_audio(recognizer: "Recognizer", u: Utterance, read: Read, seconds: float) -> Alignment:
    """One recording, as its own speaker. A long one is shared out first, and then each share is aligned by itself."""
    aligner, model = recognizer.aligner, recognizer.model

    def scores(wave: Tensor) -> Tensor:
        found, lengths = recognizer.frame_scores([wave], transform=False)
        return found[0, : lengths[0]]

    def short(start: float, end: float, units: Sequence[str], of_phones: bool) -> Alignment:
        return aligner(aligner.script(units, of_phones), scores(wave := read(start, end)), wave)

    def long(units: Sequence[str], of_phones: bool) -> Alignment:
        blocks = pieces(read, seconds, model.sample_rate, model.config.get("segment_seconds"))
        scored = ((piece, scores(piece.wave)) for block in blocks for piece in block)
        whole, weights, confidences = Alignment([], []), [], []
        for start, end, share in shares(aligner, scored, units, of_phones) if units else ():
            start = max([start, *(spans[-1].end for spans in (whole.words, whole.phones) if spans)])
            part = short(start, min(end, seconds), share, of_phones)
            whole.words += [span.moved(start) for span in part.words]
            whole.phones += [span.moved(start) for span in part.phones]
            whole.unknown += part.unknown
            weights.append((len(share), len(share) * part.doubtful))
            confidences += [part.confidence] * len(share)
        count, doubtful = np.sum([(0, 0), *weights], 0)
        return replace(whole, confidence=float(np.mean(confidences or 1)), doubtful=bool(doubtful > count / 5))

    return _transcribed(aligner, u, long if seconds > LONG_SECONDS else lambda *script: short(0, seconds, *script))


def align_all(recognizer: "Recognizer", utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Any]]:
    """Each utterance with its `Alignment`, or with the error that prevented one, in no fixed order."""
    aligner, rate, short = recognizer.aligner, recognizer.model.sample_rate, []
    for u in utterances:
        try:
            if (seconds := seconds_of(u)) <= LONG_SECONDS:
                short.append(replace(u, duration=seconds))
            else:
                yield u, align_audio(recognizer, u, partial(read_part, u, rate), seconds)
        except (OSError, ValueError) as error:
            yield u, error
    errors: dict[int, Exception] = {}
    for batch in recognizer.scored(short, errors, transform=False):
        for index, scores, length, wave in zip(batch.indices, batch.scores, batch.lengths, batch.waves):

            def run(
                units: Sequence[str], of_phones: bool, x: Tensor = scores[:length], wave: Tensor = wave
            ) -> Alignment:
                return aligner(aligner.script(units, of_phones), x, wave)

            try:
                yield short[index], _transcribed(aligner, short[index], run)
            except ValueError as error:
                yield short[index], error
    yield from ((short[index], error) for index, error in errors.items())


class Writer:
    """Writes `folder/<id>.<suffix>`. The intervals of one TextGrid go back into one file, on the recording's times."""

    def __init__(self, folder: Path, format: str, utterances: Sequence[Utterance], fresh: bool = True) -> None:
        self.format, self.waiting = format, defaultdict[Path, set[str]](set)
        self.paths = {u.id: output_path(folder, self._recording(u) or u.id, SUFFIXES[format]) for u in utterances}
        self.done: defaultdict[Path, list[tuple[Utterance, Alignment]]] = defaultdict(list)
        for key, path in self.paths.items():
            self.waiting[path].add(key)
            if not fresh:  # A resumed run does its own files again.
                path.unlink(missing_ok=True)
            if path.exists():
                raise FileExistsError(f"{path} exists already. Choose another --out.")

    @staticmethod
    def _recording(u: Utterance) -> str | None:
        return u.extra.get(RECORDING) if u.extra and "tier" in u.extra else None

    def add(self, u: Utterance, alignment: Alignment | None) -> None:
        path = self.paths[u.id]
        self.waiting[path].remove(u.id)
        self.done[path] += [(u, alignment)] if alignment else []
        if not self.waiting[path] and (parts := sorted(self.done.pop(path), key=lambda part: part[0].start)):
            self._write(path, parts)

    def _write(self, path: Path, parts: list[tuple[Utterance, Alignment]]) -> None:
        if path.exists():  # Some disks take ids that differ only in case for one.
            raise FileExistsError(f"{path} was written for another id. Give {parts[0][0].name} a distinct one.")
        first, found = parts[0][0], defaultdict[str, list[Span]](list)
        whole, several = self._recording(first), len({u.speaker for u, _ in parts}) > 1
        seconds = audio_seconds(first.audio) if whole else audio_seconds(first.audio, first.start, first.end)
        for u, alignment in parts:
            for name, spans in (("words", alignment.words), ("phones", alignment.phones)):
                tier = found[f"{(u.extra or {})['tier']} - {name}" if several and self.format == "textgrid" else name]
                moved = [span.moved(u.start if whole else 0) for span in spans]
                tier += [replace(span, end=min(span.end, u.end)) if whole and u.end else span for span in moved]
        if self.format == "textgrid":
            tiers.write_textgrid(path, found, seconds)
        elif self.format == "ctm":
            write_text(path, labels.ctm(whole or first.id, found["words"] or found["phones"]))
        else:
            write_text(path, tiers.segments(tiers.filled(found["phones"], seconds), native_rate(first.audio)))
