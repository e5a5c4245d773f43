"""Hugging Face models as asrkit's own: a waveform front end, a pretrained encoder and, if they have one, a CTC head."""

import json
import re
from pathlib import Path
from typing import Any

from asrkit import encoders
from asrkit.encoders.pretrained import fetch_config, fetching, library
from asrkit.files import StrPath, some
from asrkit.model import Model
from asrkit.text.language import Language
from asrkit.text.tokenizers import BLANK, Tokenizer

_SPECIAL = re.compile(r"</?s>|<(unk|pad)>|\[(UNK|PAD)\]")


def is_hub(source: StrPath) -> bool:
    """Whether this is a folder that transformers saved, or `owner/name` where no such folder as `owner` exists."""
    path = Path(source).expanduser()
    if path.exists():
        return (path / "config.json").is_file() and not (path / "model.ckpt").exists()
    named = isinstance(source, str) and re.fullmatch(r"\w[\w-]*/[\w.-]+", source) and path.suffix != ".ckpt"
    return bool(named) and not path.parent.exists() and path.parent.name != "runs"


def encoder_name(source: str) -> str:
    """The class in `asrkit.encoders` that takes this model."""
    kind, takers = fetch_config(source).get("model_type"), (encoders.Wav2Vec2, encoders.Whisper)
    for cls in takers:
        if kind in cls.kinds:
            return cls.__name__
    raise ValueError(f"{source}: asrkit takes {some(k for cls in takers for k in cls.kinds)} models, not {kind}.")


def _read(source: str, name: str) -> dict[str, Any]:
    library()
    from transformers.utils import cached_file

    with fetching(source):
        path = cached_file(source, name, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else {}


def fetch(source: str) -> tuple[Model, Language]:
    """A model without a CTC head comes with the blank as its only token."""
    config, name = fetch_config(source), encoder_name(source)
    has_head = any(architecture.endswith("ForCTC") for architecture in config.get("architectures") or ())
    audio = _read(source, "preprocessor_config.json") or _read(source, "processor_config.json").get(
        "feature_extractor", {}
    )
    frontend = {
        "sample_rate": audio.get("sampling_rate", 16000),
        "normalize": audio.get("do_normalize", name != "Whisper"),
    }
    rows, tokenizer = _tokens(source, config["pad_token_id"]) if has_head else ([0], Tokenizer("char", [BLANK]))
    model = Model(
        {
            "frontend": {"_target_": "asrkit.frontends.Waveform", **frontend},
            "encoder": {"_target_": f"asrkit.encoders.{name}", "config": config},
            "head": {"_target_": "asrkit.heads.CTC", "output_dim": len(rows)},
        }
    )
    whole = model.encoder.fetch(source, "ForCTC" if has_head else "Model")
    if has_head:
        model.head.linear.load_state_dict({key: value[rows] for key, value in whole.lm_head.state_dict().items()})
    return model, Language(tokenizer)


def _tokens(source: str, blank: int) -> tuple[list[int], Tokenizer]:
    """The head's rows that are kept, blank first, and their tokens. Sentence markers are never emitted."""
    ids, separator = _read(source, "vocab.json"), _read(source, "tokenizer_config.json").get("word_delimiter_token")
    if not ids or not all(isinstance(row, int) for row in ids.values()):
        raise ValueError(f"{source}: it needs a vocab.json with the tokens of one language.")
    kept = {"|" if token in (separator, " ") else token: row for token, row in ids.items() if row != blank}
    kept = {token: row for token, row in sorted(kept.items(), key=lambda x: x[1]) if not _SPECIAL.fullmatch(token)}
    kind = "char" if "|" in kept or all(len(token) == 1 for token in kept) else "phone"
    return [blank, *kept.values()], Tokenizer(kind, [BLANK, *kept])
