"""Features or frame scores for utterances of any length, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.data.audio import read_part, seconds_of
from asrkit.data.batching import pad, read_batches
from asrkit.data.pauses import LONG_SECONDS
from asrkit.frontends import Frontend
from asrkit.recognizer import BATCH_SECONDS, Recognizer
from asrkit.records import Utterance

WINDOW, MARGIN = 30, 2  # Seconds of a long recording that are taken at a time, and more that are seen to each side.
Compute = Callable[[Sequence[Tensor]], tuple[Tensor, Tensor]]


def _windows(u: Utterance, compute: Compute, rate: int, step: float) -> Iterator[np.ndarray]:
    unit = math.lcm(round(step * rate), rate) // rate  # Whole seconds that are whole frames too.
    window, margin = (unit * math.ceil(seconds / unit) for seconds in (WINDOW, MARGIN))
    for start in count(0, window):
        first, is_last = max(0, start - margin), start + window + margin >= u.seconds
        x, (length,) = compute([read_part(u, rate, first, min(u.seconds, start + window + margin))])
        yield (
            x[0, round((start - first) / step) : length if is_last else round((start + window - first) / step)]
            .float()
            .cpu()
            .numpy()
        )
        if is_last:
            return


def matrices(
    source: Any, utterances: Sequence[Utterance]
) -> Iterator[tuple[Utterance, Iterable[np.ndarray] | Exception]]:
    """Each utterance with the blocks of its (T, D) matrix or with its error, in no fixed order.

    Args:
        source: a front end, or a `Recognizer` for its frame scores.
    """
    is_model, errors, short = isinstance(source, Recognizer), dict[int, Exception](), []
    owner = source.model if is_model else source
    compute: Compute = source.frame_scores if is_model else torch.no_grad()(lambda waves: source(*pad(waves)))
    # Features that depend on statistics of the whole recording cannot be made a part at a time.
    local = is_model or (
        isinstance(source, Frontend)
        and not (source.level or source.pitch or source.normalizer.kind not in ("none", "corpus"))
    )
    for u in utterances:
        try:
            u = replace(u, duration=seconds_of(u))
        except (OSError, ValueError) as error:
            yield u, error
            continue
        if local and u.seconds > LONG_SECONDS:
            yield u, _windows(u, compute, owner.sample_rate, owner.clock.step)
        else:
            short.append(u)
    batches = (
        (batch[:3] for batch in source.scored(short, errors))
        if is_model
        else (
            (indices, *compute(waves))
            for indices, waves in read_batches(short, owner.sample_rate, BATCH_SECONDS, errors)
        )
    )
    for indices, x, lengths in batches:
        yield from ((short[i], [row[:n]]) for i, row, n in zip(indices, x.float().cpu().numpy(), lengths.tolist()))
    yield from ((short[index], error) for index, error in errors.items())
