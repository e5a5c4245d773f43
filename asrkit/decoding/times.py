"""Times and confidences for the tokens and words of CTC hypotheses."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from asrkit.data.batching import pad
from asrkit.frames import Clock
from asrkit.graphs.ctc import ctc_chain
from asrkit.graphs.sweeps import best_path
from asrkit.records import Hypothesis, Span
from asrkit.text.tokenizers import SEPARATORS, WORD_START, Tokenizer


def add_times(
    hypotheses: Sequence[Hypothesis],
    scores: Tensor,
    lengths: Tensor,
    seconds: Sequence[float],
    tokenizer: Tokenizer,
    clock: Clock,
) -> None:
    """Fill the spans of one hypothesis for each row of (B, T, V) log probabilities, from its best path.

    A token lasts for the frames that emit it, and its confidence is its highest probability among them. A word lasts
    from its first token to its last, and is as confident as the least of them.
    """
    labels = [torch.tensor([tokenizer.ids[token] for token in h.tokens], dtype=torch.long) for h in hypotheses]
    targets, counts = (x.to(scores.device) for x in pad(labels))
    chain = ctc_chain(targets, counts)
    states = best_path(chain, scores, lengths)[1]
    chances = scores.gather(2, chain.outputs.gather(1, states.clamp(min=0)).long()[..., None])[..., 0].exp()
    for hypothesis, path, chance, last in zip(hypotheses, states.cpu().numpy(), chances.float().cpu().numpy(), seconds):
        if not (hypothesis.tokens and len(path := path[path >= 0])):
            continue
        emitting = 2 * np.arange(len(hypothesis.tokens)) + 1
        starts, ends = (np.searchsorted(path, emitting, side).tolist() for side in ("left", "right"))
        spans = hypothesis.token_spans = [
            Span(
                token,
                min(clock.seconds(start), last),
                min(clock.seconds(end), last),
                min(1.0, float(chance[start:end].max())),
            )
            for token, start, end in zip(hypothesis.tokens, starts, ends)
        ]
        hypothesis.words = [
            Span(word, group[0].start, group[-1].end, min(span.confidence or 0 for span in group))
            for word, group in zip(hypothesis.text.split(), _word_groups(spans, hypothesis.word_sizes, tokenizer.kind))
        ]


def _word_groups(spans: list[Span], sizes: list[int] | None, kind: str) -> Iterator[list[Span]]:
    """The spans of each word's tokens, without bare word markers."""
    if sizes is not None:
        edges = [0, *accumulate(sizes)]
    else:
        opens = (kind == "phone" or s.label in SEPARATORS or s.label.startswith(WORD_START) for s in spans)
        edges = [0, *(index for index, is_edge in enumerate(opens) if is_edge), len(spans)]
    for start, end in pairwise(edges):
        if group := [span for span in spans[start:end] if span.label not in (*SEPARATORS, WORD_START)]:
            yield group
