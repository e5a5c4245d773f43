"""Exact prefix search in sections (Graves, Fernández, Gomez and Schmidhuber, 2006)."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from asrkit.data.batching import pad
from asrkit.decoding.beam import BeamSearch
from asrkit.decoding.shared import checked_scores, joiner
from asrkit.graphs.ctc import ctc_chain
from asrkit.graphs.sweeps import total_score
from asrkit.kernels.prefix import prefix_search
from asrkit.kernels.threads import map_threads
from asrkit.records import Hypothesis

log = logging.getLogger(__name__)

MOST_CELLS = 1 << 23  # Expanded prefixes times frames, at 16 bytes each.


class PrefixSearch:
    """The likeliest labelling of each section between frames whose blank probability passes `threshold`.

    A section that needs more than `max_expansions` goes to a beam search instead; `fallbacks` counts those. The score
    is the exact log probability of the whole labelling.
    """

    def __init__(
        self,
        tokens: Sequence[str],
        threshold: float = 0.9999,
        max_expansions: int = 5000,
        beam_size: int = 100,
        phones: bool | None = None,
    ) -> None:
        self.tokens, self.threshold, self.max_expansions = list(tokens), threshold, max_expansions
        self.fallbacks, self._join = 0, joiner(tokens, phones)
        self._beam = BeamSearch([str(index) for index in range(len(tokens))], beam_size, nbest=1)

    def __call__(self, log_probs: Tensor, lengths: Tensor | Sequence[int] | None = None) -> list[list[Hypothesis]]:
        rows = [torch.from_numpy(row) for row in checked_scores(log_probs, lengths, len(self.tokens))]
        if not rows:
            return []
        results = map_threads(self._search, rows, torch.get_num_threads())
        if not self.fallbacks and any(count for _, count in results):
            log.info("Some sections are too uncertain for exact prefix search, and go to a beam search.")
        self.fallbacks += sum(count for _, count in results)
        chain = ctc_chain(*pad([torch.tensor(labels, dtype=torch.long) for labels, _ in results]))
        spelled = [[self.tokens[label] for label in labels] for labels, _ in results]
        scores = total_score(chain, *pad(rows)).tolist()
        return [[Hypothesis(self._join(tokens), tokens, score)] for tokens, score in zip(spelled, scores)]

    def _search(self, scores: Tensor) -> tuple[list[int], int]:
        chances = scores.double().softmax(-1).numpy()
        edges = np.flatnonzero(np.diff(chances[:, 0] <= self.threshold, prepend=False, append=False))
        labels, fallbacks, found = list[int](), 0, np.empty(len(scores), np.int64)
        for start, end in edges.reshape(-1, 2).tolist():
            length = prefix_search(chances[start:end], min(self.max_expansions, MOST_CELLS // (end - start)), found)
            labels += (
                found[:length].tolist() if length >= 0 else map(int, self._beam(scores[None, start:end])[0][0].tokens)
            )
            fallbacks += length < 0
        return labels, fallbacks
