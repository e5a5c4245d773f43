"""Starting from another model: `init_from`."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from asrkit import checkpoint, hub
from asrkit.files import some
from asrkit.heads import HMM
from asrkit.recognizer import Recognizer
from asrkit.training.run import Run

log = logging.getLogger(__name__)

_STAGES = {"asrkit.heads.GMM": "gmm_refit", "asrkit.heads.Hybrid": "hybrid"}


def settled(config: dict[str, Any], typed: Sequence[str], with_preset: Callable[[str], dict]) -> dict[str, Any]:
    """The config under the preset that suits `init_from`, keeping of its parts only what the user chose to change."""
    source = config["init_from"] = str(config["init_from"])
    if hub.is_hub(source):
        pretrained, stage = bool(hub.encoder_name(source)), "ctc"
    else:
        stored = checkpoint.read(checkpoint.locate(source))["recognizer"]["model"]
        pretrained, stage = "config" in (stored["encoder"] or ()), _STAGES.get(stored["head"]["_target_"], "ctc")
    config = with_preset("pretrained" if pretrained else "finetune") | {"init_from": source}
    trains_gmm = bool(config["stages"]) and not {"ctc", "hybrid", "aligner"} & {*config["stages"]}
    if config["stages"] and trains_gmm != (stage == "gmm_refit"):
        cause = "holds a network, which a GMM" if trains_gmm else "holds a GMM, which a network"
        raise ValueError(f"init_from={source} {cause} cannot start from. Use experiment=finetune, or hybrid.gmm=.")
    if not config["stages"] or trains_gmm:
        config["stages"] = [stage, "tune"]
    for role in ("frontend", "encoder"):
        if role in typed:
            raise ValueError(f"With init_from, the {role} is that of {source}. Leave out {role}=.")
        options = config.get(role) or {}
        config[role] = {k: v for k, v in options.items() if "_target_" not in options or f"{role}.{k}" in typed}
    new_outputs = config["tokenizer"]["kind"] == "phone" or config["data"]["name"].startswith("timit")
    if hub.is_hub(source) and (new_outputs or config["stages"][0] != "ctc"):
        config["encoder"].setdefault("layer", "mix")  # The last layers have given up all but their own head's letters.
    return config


def parts(run: Run) -> dict[str, Any]:
    """The configs of the front end, the encoder and the head, before the head has its sizes."""
    chosen = {role: run.config.get(role) for role in ("frontend", "encoder", "head")}
    for role, options in chosen.items():
        if run.source and "_target_" not in (options or ()):
            chosen[role] = run.source.model.config[role] and run.source.model.config[role] | (options or {})
    return chosen


def start_from(source: Recognizer, recognizer: Recognizer, name: str) -> None:
    """Copy all that fits, and log a table of it."""
    old, new = source.model.state_dict(), recognizer.model.state_dict()
    rows, note = _shared_rows(source, recognizer)
    counts: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for key, value in new.items():
        role, loaded = key.partition(".")[0], 0
        if key in old and (role != "head" or rows is None):
            if old[key].shape != value.shape:
                raise ValueError(f"The settings change the size of {key}, so {name} no longer fits. Leave sizes alone.")
            loaded = value.copy_(old[key]).numel()
        elif key in old and rows and old[key].shape[1:] == value.shape[1:]:
            by_token = value.ndim > 0 and len(value) == len(recognizer.language.tokenizer.tokens)
            if by_token and len(old[key]) == len(source.language.tokenizer.tokens):
                value[list(rows)] = old[key][list(rows.values())]
                loaded = value[list(rows)].numel()
            elif old[key].shape == value.shape:
                loaded = value.copy_(old[key]).numel()
        counts[role][0] += loaded
        counts[role][1] += value.numel() - loaded
    lines = [f"Starting from {name}:", f"  {'part':<9}{'loaded':>12}{'new':>10}"]
    lines += [f"  {role:<9}{a:>12,}{b:>10,}{note * (role == 'head')}" for role, (a, b) in counts.items()]
    log.info("\n".join(lines))


def _shared_rows(source: Recognizer, recognizer: Recognizer) -> tuple[dict[int, int] | None, str]:
    """Each new output's old one, or None if the head is kept whole. Equal sizes are not taken to mean equal tokens."""
    old, new = source.model.head, recognizer.model.head
    before, after = source.language.tokenizer, recognizer.language.tokenizer
    if type(old) is not type(new) or len(before.tokens) < 2:
        return {}, "  a new kind of head"
    if isinstance(new, HMM):
        sizes = [[x.shape for x in head.state_dict().values()] for head in (old, new)]
        same = before.tokens == after.tokens and sizes[0] == sizes[1] and torch.equal(old.tying, new.tying)
        return (None, "") if same else ({}, "  other HMM states")
    if (before.kind == "phone") != (after.kind == "phone"):  # The phone `b` is not the letter.
        return {0: 0}, f"  resized for {len(after.tokens)} tokens of another kind"
    if after.tokens in (before.tokens, [token.lower() for token in before.tokens]):
        return None, ""
    known = {token.lower(): row for row, token in enumerate(before.tokens)} | before.ids
    rows = {row: known[token] for row, token in enumerate(after.tokens) if token in known}
    fresh = [token for token in after.tokens if token not in known]
    note = f"  resized from {len(before.tokens)} tokens to {len(after.tokens)}, matched by name"
    return rows, note + (f"; new: {some(fresh, 8)}" if fresh else "")
