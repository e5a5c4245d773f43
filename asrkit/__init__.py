"""A trainable speech recogniser. The public names load on first use, so `import asrkit` does not import torch."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Alignment": "records",
    "BeamSearch": "decoding.beam",
    "Hypothesis": "records",
    "Lexicon": "text.lexicon",
    "NgramLM": "text.ngram",
    "Recognizer": "recognizer",
    "Span": "records",
    "Utterance": "records",
    "ctc_loss": "graphs.ctc",
    "forced_align": "graphs.ctc",
    "load": "loader",
    "read_audio": "data.audio",
    "register": "model",
}
_PACKAGES = ("encoders", "frontends", "heads")
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'asrkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
