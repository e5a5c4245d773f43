"""Front end, encoder and head as one network, built from plain data."""

import inspect
from collections.abc import Mapping
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from asrkit import encoders, frontends, heads
from asrkit.files import suggest
from asrkit.frames import Clock

Part = TypeVar("Part", bound=type[nn.Module])

_REGISTRY: dict[str, type[nn.Module]] = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (frontends, encoders, heads)
    for name in package.__all__
    if isinstance(getattr(package, name), type)
}


def register(cls: Part) -> Part:
    """Let configs and checkpoints name a front end, encoder or head as `module.Class`."""
    _REGISTRY[f"{cls.__module__}.{cls.__name__}"] = cls
    return cls


def lookup(target: str) -> type[nn.Module]:
    """Find a registered class. Nothing is ever imported, because the name may come from a stranger's checkpoint."""
    if target in _REGISTRY:
        return _REGISTRY[target]
    module, _, name = target.rpartition(".")
    if module.partition(".")[0] == "asrkit":
        raise ValueError(f"asrkit has no {target}. {suggest(target, _REGISTRY)}")
    moved = [cls for key, cls in _REGISTRY.items() if cls.__name__ == name and not key.startswith("asrkit.")]
    if len(moved) == 1:
        return moved[0]
    raise ValueError(
        f"{target} is not a registered component. Put @asrkit.register on the class. If you trust its module, "
        f"pass `--import {module or 'MODULE'}`, or in Python import it first."
    )


def argument_names(cls: type) -> set[str]:
    """The keywords that a class takes, following `**options` up to its base classes."""
    names: set[str] = set()
    for base in cls.__mro__:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
            if all(p.kind != p.VAR_KEYWORD for p in parameters):
                break
    return names


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def build_part(role: str, config: Mapping[str, Any], **sizes: int) -> Any:
    cls = lookup(config["_target_"])
    options = {key: value for key, value in config.items() if key != "_target_"}
    try:
        return cls(**sizes, **options)
    except TypeError as error:
        if unknown := sorted(options.keys() - argument_names(cls)):
            hint = suggest(unknown[0], argument_names(cls))
            raise ValueError(f"{role}.{unknown[0]}: {cls.__name__} has no such option. {hint}") from None
        raise ValueError(f"{role}: {error}") from error


class Model(nn.Module):
    """Waves to frame scores.

    Args:
        config: `frontend`, `encoder` (or None) and `head`, each a `_target_` name with that class's arguments.
            Each part is given the `output_dim` of the one before as its `input_dim`. `segment_seconds`, if it is
            there, is the length that few training utterances passed.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.config = dict(config)
        self.frontend = build_part("frontend", config["frontend"])
        self.encoder = config["encoder"] and build_part(
            "encoder", config["encoder"], input_dim=self.frontend.output_dim
        )
        self.head = build_part("head", config["head"], input_dim=(self.encoder or self.frontend).output_dim)
        self.sample_rate: int = self.frontend.sample_rate
        self.subsampling: int = getattr(self.encoder, "subsampling", 1)
        self.upsampling: int = getattr(self.head, "upsampling", 1)
        offset = getattr(self.encoder, "time_offset", 0)
        self.clock: Clock = self.frontend.clock.subsampled(self.subsampling / self.upsampling, offset)
        if hasattr(self.encoder, "stored"):
            self.config["encoder"] = {**config["encoder"], **self.encoder.stored}

    @property
    def device(self) -> torch.device:
        return next(chain(self.head.buffers(), self.head.parameters())).device

    def forward(self, waves: Tensor, lengths: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, samples) to (B, T, V) natural-log scores, whose padding is arbitrary, and (B,) frame counts."""
        x, lengths = self.encode(*self.features(waves, lengths, warps))
        return self.head(x), lengths * self.upsampling

    def features(self, waves: Tensor, lengths: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if warps is None:
            return self.frontend(waves, lengths)
        self.check_warps()
        return self.frontend(waves, lengths, warps)

    def check_warps(self) -> None:
        if not getattr(self.frontend, "can_warp", False):
            raise ValueError(f"This {type(self.frontend).__name__} front end cannot warp frequencies, as VTLN needs.")

    def encode(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.encoder(features, lengths) if self.encoder else (features, lengths)

    def output_lengths(self, samples: Tensor) -> Tensor:
        """The frames that waves of these lengths give."""
        frames = self.frontend.output_lengths(samples)
        if hasattr(self.encoder, "output_lengths"):
            return self.encoder.output_lengths(frames) * self.upsampling
        return (frames + self.subsampling - 1) // self.subsampling * self.upsampling
