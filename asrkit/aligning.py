"""Aligning utterances of any length with a recogniser."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from asrkit.alignment.forced import Aligner, snapped
from asrkit.alignment.long import shares
from asrkit.data.audio import read_part, seconds_of
from asrkit.data.pauses import LONG_SECONDS, pieces
from asrkit.records import Alignment, Utterance

if TYPE_CHECKING:
    from asrkit.recognizer import Recognizer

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
