"""Mean and variance normalisation of features."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.frames import valid_mask, zero_padding

KINDS = ("none", "mean", "speaker", "local", "utterance", "corpus")
LOCAL_REACH, LOCAL_SHARE = 45, 0.9
VARIANCE_FLOOR = 1e-4  # A constant feature stays near zero instead of having its rounding errors magnified.


class Normalizer(nn.Module):
    """Normalises each dimension of (B, T, D) features whose padding is zero.

    Args:
        kind: `utterance` uses each utterance's mean and variance, and `corpus` those of the training corpus.
            `mean` uses the utterance's mean and the corpus's variance. So does `speaker`, unless it is given the mean
            of each utterance's speaker. `local` is `corpus`, less most of the mean of the 45 frames to each side, with
            average frames past the ends. It treats a word alike alone and in a string.
            Corpus statistics are 0 and 1 until `fit`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, dim: int, kind: str) -> None:
        super().__init__()
        if kind not in KINDS:
            raise ValueError(f"normalize must be one of {', '.join(KINDS)}, not {kind!r}.")
        self.kind = kind
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("deviation", torch.ones(dim))

    def forward(self, x: Tensor, lengths: Tensor, speaker_means: Tensor | None = None) -> Tensor:
        if self.kind == "none":
            return x
        if self.kind == "speaker" and speaker_means is not None:
            return zero_padding(x - speaker_means, lengths) / self.deviation
        x = self._centred(x, lengths)
        if self.kind == "local":
            x = zero_padding(x - LOCAL_SHARE * F.avg_pool1d(x.mT, 2 * LOCAL_REACH + 1, 1, LOCAL_REACH).mT, lengths)
        if self.kind == "utterance":
            return x * (_average(x.square(), lengths) + VARIANCE_FLOOR).rsqrt()
        return x / self.deviation

    def _centred(self, x: Tensor, lengths: Tensor) -> Tensor:
        return zero_padding(x - (self.mean if self.kind in ("corpus", "local") else _average(x, lengths)), lengths)

    @torch.no_grad()
    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Take the corpus statistics from unnormalised features. Kinds that need none do not read the batches."""
        if self.kind in ("none", "utterance"):
            return
        self.mean.zero_()
        moments = torch.zeros(3, len(self.mean), dtype=torch.float64)
        for x, lengths in batches:
            frames = self._centred(x, lengths)[valid_mask(lengths, x.shape[1])].cpu().double()
            moments += torch.stack([(frames**power).sum(0) for power in range(3)])
        mean, square = moments[1:] / moments[0]
        self.mean.copy_(mean)
        self.deviation.copy_(((square - mean**2).clamp(min=0) + VARIANCE_FLOOR).sqrt())


def _average(x: Tensor, lengths: Tensor) -> Tensor:
    return x.sum(1, keepdim=True) / lengths[:, None, None]
