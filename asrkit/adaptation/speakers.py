"""A speaker's own warp, feature mean and fMLLR transform, found without a transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from asrkit.data.batching import by_length, pad
from asrkit.model import Model

if TYPE_CHECKING:
    from asrkit.graphs.graph import Graph

PASSES = 2  # Each recognises the speech and estimates the transform again.
SECONDS = 90  # Of a speaker's audio, which is ample for one transform.
BATCH_SECONDS = 60


@dataclass(frozen=True)
class Speaker:
    warp: float | None = None
    mean: Any = None
    transform: Tensor | None = None


def warps_of(warps: Sequence[float | None]) -> Tensor | None:
    return torch.tensor([warp or 1.0 for warp in warps]) if any(warps) else None


def needs_speakers(model: Model) -> bool:
    by_speaker = getattr(getattr(model.frontend, "normalizer", None), "kind", None) == "speaker"
    return by_speaker or getattr(model.head, "adapted", None) is not None


def features(model: Model, raw: Tensor, lengths: Tensor, speakers: Sequence[Speaker]) -> tuple[Tensor, Tensor]:
    """What the head sees before any transform, from the front end's unnormalised features."""
    means = torch.stack([speaker.mean for speaker in speakers])[:, None]
    return model.encode(model.frontend.normalizer(raw, lengths, means), lengths)


def scores(model: Model, raw: Tensor, lengths: Tensor, speakers: Sequence[Speaker]) -> tuple[Tensor, Tensor]:
    """Frame scores, from the adapted Gaussians for speakers who have a transform and from the plain head for others."""
    x, lengths = features(model, raw, lengths, speakers)
    if all(speaker.transform is None for speaker in speakers):
        return model.head(x), lengths * model.upsampling
    from asrkit.adaptation.fmllr import transformed

    out = x.new_empty(*x.shape[:2], len(model.head.stay))
    if rows := [row for row, speaker in enumerate(speakers) if speaker.transform is None]:
        out[rows] = model.head(x[rows])
    transforms = {row: speaker.transform for row, speaker in enumerate(speakers) if speaker.transform is not None}
    rows = list(transforms)
    out[rows] = model.head.adapted(transformed(x[rows], torch.stack(list(transforms.values()))), lengths[rows])
    return out, lengths


@torch.no_grad()
def adapt(
    model: Model, waves: Sequence[Tensor], supervise: Callable[[Tensor, Tensor], "Graph"] | None, warp: float | None
) -> Speaker:
    """Fit one speaker's waves. `supervise` maps frame scores to graphs of what they say; None means no fMLLR."""
    if not needs_speakers(model):
        return Speaker(warp)
    device, seconds = model.device, [len(wave) / model.sample_rate for wave in waves]
    padded = (pad([waves[index] for index in batch]) for batch in by_length(seconds, BATCH_SECONDS))
    batches = [
        model.frontend.unnormalized(batch.to(device), lengths, warps_of([warp] * len(batch)))
        for batch, lengths in padded
    ]
    speaker = Speaker(
        warp, torch.stack([raw.sum((0, 1)) for raw, _ in batches]).sum(0) / sum(lengths.sum() for _, lengths in batches)
    )
    if supervise is None or getattr(model.head, "adapted", None) is None:
        return speaker
    from asrkit.adaptation import fmllr
    from asrkit.heads.baum_welch import expect

    for _ in range(PASSES if sum(seconds) / model.clock.step >= fmllr.LEAST_FRAMES else 0):
        statistics = fmllr.Statistics(1, model.head.adapted, model.head.table)
        for raw, lengths in batches:
            graph = supervise(*scores(model, raw, lengths, [speaker] * len(raw)))
            x, lengths = features(model, raw, lengths, [speaker] * len(raw))
            if speaker.transform is None:
                # The two sets of Gaussians pair up one to one, so the plain ones' posteriors serve for the adapted.
                found = expect(model.head.gaussians, x, lengths, graph)
            else:
                found = expect(
                    model.head.adapted, fmllr.transformed(x, speaker.transform.expand(len(x), -1, -1)), lengths, graph
                )
            statistics.add(found, x, [0] * len(x))
        (transform,), (enough,) = statistics.solve()
        if not enough:
            break
        speaker = replace(speaker, transform=transform)
    return speaker
