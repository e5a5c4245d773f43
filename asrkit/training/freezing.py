"""Parts of a model that do not learn, for good or for its first steps."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from asrkit.data.batching import pad
from asrkit.files import suggest
from asrkit.model import Model
from asrkit.training.loading import Batch
from asrkit.training.spill import Spill

LAYER_MIX = "encoder.mix"  # It is there to be learned over a frozen encoder, so only its own name freezes it.
ALIASES = {
    "encoder.convolutions": [
        f"encoder.{part}" for part in ("net.feature_extractor", "net.conv1", "net.conv2", "subsampler")
    ]
}


def thaw_steps(model: Model, entries: Sequence[str] | str) -> dict[nn.Parameter, float]:
    """The step from which each frozen weight learns, from entries such as `encoder` and `encoder.layers.0:200`."""
    weights, until = dict(model.named_parameters()), dict[nn.Parameter, float]()
    for entry in [entries] if isinstance(entries, str) else entries:
        name, _, steps = str(entry).partition(":")
        if steps and not steps.isdecimal():
            raise ValueError(f"freeze: {entry} should be a name, or a name and a number of steps as in encoder:200.")
        starts = tuple(f"{part}." for part in ALIASES.get(name, [name]))
        found = [w for key, w in weights.items() if key == name or (key.startswith(starts) and key != LAYER_MIX)]
        if not found and name != "frontend":
            parts = [key for key, module in model.named_modules() if key and list(module.parameters())]
            raise ValueError(f"freeze: the model has no weights in {name!r}. {suggest(name, parts)}")
        until |= {weight: max(until.get(weight, 0), int(steps) if steps else math.inf) for weight in found}
    if all(until.get(weight, 0) == math.inf for weight in weights.values()):
        raise ValueError("freeze leaves nothing to train.")
    return until


def has_fixed_encoder(model: Model) -> bool:
    weights = (w for key, w in model.named_parameters() if not key.startswith("head.") and key != LAYER_MIX)
    return model.encoder is not None and not any(weight.requires_grad for weight in weights)


class KeptEncoder:
    """A frozen encoder, run once on each utterance. One at a time, so that a resumed run gets the very same numbers."""

    def __init__(self, model: Model, folder: Path) -> None:
        self.model, self._kept = model, Spill(folder)

    def __call__(self, split: str, batch: Batch) -> tuple[Tensor, Tensor]:
        states = [self._kept((split, i), partial(self._states, batch, b)) for b, i in enumerate(batch.indices.tolist())]
        x, lengths = (part.to(batch.waves.device) for part in pad(states))
        return getattr(self.model.encoder, "combine", nn.Identity())(x), lengths

    @torch.no_grad()
    def _states(self, batch: Batch, row: int) -> Tensor:
        encoder, lengths, warps = self.model.encoder.eval(), batch.lengths[[row]], batch.warps
        features = self.model.features(
            batch.waves[[row], : int(lengths)], lengths, None if warps is None else warps[[row]]
        )
        x, lengths = getattr(encoder, "states", encoder)(*features)
        return x[0, : lengths[0]].cpu().clone()
