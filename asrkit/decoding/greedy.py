"""Best-path CTC decoding."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.decoding.shared import joiner
from asrkit.frames import zero_padding
from asrkit.records import Hypothesis


class GreedySearch:
    """The likeliest token of each frame, with repeats merged and blanks removed. The score is that of the one path."""

    def __init__(self, tokens: Sequence[str], phones: bool | None = None) -> None:
        self.tokens, self._join = list(tokens), joiner(tokens, phones)

    def __call__(self, log_probs: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
        scores, path = (zero_padding(x, lengths) for x in log_probs.detach().max(-1))
        emitted = torch.where(path != F.pad(path, (1, -1)), path, 0).cpu().numpy()
        spelled = [[self.tokens[index] for index in row[row > 0].tolist()] for row in emitted]
        return [[Hypothesis(self._join(tokens), tokens, s)] for tokens, s in zip(spelled, scores.sum(1).tolist())]
