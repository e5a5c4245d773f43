"""`asrkit features`."""

import json
import logging
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from asrkit.cli import options
from asrkit.console import lasting, track
from asrkit.files import check_new, output_path, replacing, suggest, write_text

log = logging.getLogger(__name__)

FRONTENDS = {"logmel": "LogMel", "mfcc": "MFCC", "cepstrum": "Cepstrum", "lpc": "LPC", "arma": "ARMA"}


class Format(StrEnum):
    npy = "npy"
    ark = "ark"


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def _frontend(name: str, settings: list[str]) -> Any:
    from asrkit.model import build_part

    if name not in FRONTENDS:
        raise ValueError(f"There is no front end {name!r}. {suggest(name, FRONTENDS)}")
    try:
        values = {key: _value(value) for key, value in (setting.split("=", 1) for setting in settings)}
    except ValueError:
        raise ValueError("Write each --set as KEY=VALUE, such as num_mels=80.") from None
    return build_part("frontend", values | {"_target_": f"asrkit.frontends.{FRONTENDS[name]}"})


def features(
    inputs: options.Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="Where the new files go.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Write its frame scores.")] = None,
    frontend: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{', '.join(FRONTENDS)}; or with --model, `model` for its own features."),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="An argument of the front end, such as pitch=true.")
    ] = None,
    format: Annotated[
        Format, Option(case_sensitive=False, help="DIR/<id>.npy, or Kaldi's feats.ark and feats.scp.")
    ] = Format.npy,
    vtln: options.Vtln = None,
    root: options.Root = None,
    device: options.Device = None,
    imports: options.Imports = None,
) -> None:
    """Write each input's (frames, values) matrix of float32: log-mel energies unless told otherwise."""
    with lasting():
        from asrkit.archives import append_ark, write_npy
        from asrkit.data.inputs import read_inputs
        from asrkit.extraction import matrices

    if (model and (settings or frontend not in (None, "model"))) or (vtln and (frontend or not model)):
        raise ValueError("--model takes neither --set nor another --frontend, and --vtln is for its frame scores.")
    utterances = list({u.id: u for u in read_inputs(inputs, root)}.values())
    paths = {u.id: output_path(out, u.id, "npy") for u in utterances if format == Format.npy}
    ark, scp = (out / f"feats.{suffix}" for suffix in ("ark", "scp"))
    check_new(*paths.values() or (ark, scp))
    if model:
        source: Any = options.open_model(model, imports, "cpu" if frontend else device, None).using(vtln)
        source = source.model.frontend if frontend else source
    else:
        source = _frontend(frontend or "logmel", settings or [])
    offsets, failures = {}, 0
    with ExitStack() as stack:
        archive = None if paths else stack.enter_context(stack.enter_context(replacing(ark)).open("wb"))
        for _, (u, blocks) in zip(track(utterances, "Extracting"), matrices(source, utterances)):
            try:
                if isinstance(blocks, Exception):
                    raise blocks
                if archive:
                    offsets[u.id] = append_ark(archive, u.id, blocks)
                    continue
                with replacing(paths[u.id]) as temporary, temporary.open("wb") as stream:
                    write_npy(stream, blocks)
            except (OSError, ValueError) as error:
                log.error(f"{u.origin}: {error}" if u.origin else error)
                failures += 1
    if archive:
        write_text(scp, "".join(f"{key} {ark.absolute()}:{offsets[key]}\n" for key in sorted(offsets)))
    log.info(f"Wrote {len(utterances) - failures:,} of {len(utterances):,} matrices to {out}")
    if failures:
        raise Exit(1)
