"""A recogniser from a checkpoint, a run directory or a Hugging Face model."""

import torch

from asrkit import checkpoint, hub
from asrkit.adaptation.vtln import Tracts
from asrkit.decoding.search import Settings
from asrkit.files import StrPath
from asrkit.heads import GMM
from asrkit.model import Model, has_fast_bf16
from asrkit.recognizer import Recognizer
from asrkit.text.language import Language


def restore(source: StrPath) -> Recognizer:
    """On the CPU, and even if it is a pretrained encoder that cannot yet recognise anything."""
    if hub.is_hub(source):
        return Recognizer(*hub.fetch(str(source)))
    path = checkpoint.locate(source)
    contents = checkpoint.read(path)
    try:
        stored = contents["recognizer"]
        if (
            (encoder := stored["model"]["encoder"])
            and encoder["_target_"].startswith("asrkit.")
            and encoder.get("pretrained")
        ):
            raise ValueError("it names a model to download, which asrkit's own checkpoints never do.")
        model = Model(stored["model"])
        model.load_state_dict(contents["weights"])
        adaptation = (
            stored.get("refinement"),
            stored.get("tracts") and Tracts(**stored["tracts"]),
            stored.get("vtln", False),
        )
        return Recognizer(model, Language.from_state(stored["language"]), Settings(**stored["search"]), *adaptation)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except (KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise ValueError(f"{path}: the checkpoint's parts do not fit ({' '.join(str(error).split())[:300]}).") from None


def load(source: StrPath, device: str | torch.device | None = None, precision: str | None = None) -> Recognizer:
    """Load a checkpoint, a run directory or a Hugging Face CTC model, onto a CUDA device if there is one.

    Args:
        precision: `32` or `bf16`. By default 32, and for a Hugging Face model bf16 where the hardware has it.
    """
    if precision not in (None, "32", "bf16"):
        raise ValueError(f"The precision must be 32 or bf16, not {precision!r}.")
    with torch.random.fork_rng(devices=[]):  # Building draws weights, which should not disturb the caller's seed.
        recognizer = restore(source)
    if len(recognizer.language.tokenizer.tokens) < 2:
        raise ValueError(f"{source} has no CTC head. Give it one: asrkit train experiment=finetune init_from={source}")
    try:
        model = recognizer.model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"The device {device} cannot be used: {str(error).splitlines()[0]}") from None
    wanted = precision == "bf16" if precision else hub.is_hub(source) and has_fast_bf16(model.device)
    recognizer.half = wanted and not isinstance(model.head, GMM)
    return recognizer
