"""Arguments that several commands share."""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from asrkit.console import lasting

if TYPE_CHECKING:
    from asrkit.recognizer import Recognizer

Model = Annotated[str, Argument(help="A checkpoint, a run directory or a Hugging Face id.")]
_SEARCHES = "greedy, beam, prefix, viterbi, astar, one_pass, two_level or level_building"
Search = Annotated[str | None, Option(metavar="NAME", help=f"{_SEARCHES}. Default: the model's tuned search.")]
Grammar = Annotated[Path | None, Option(metavar="FILE", help="A JSGF grammar: the only sentences allowed.")]
NumWords = Annotated[str | None, Option(metavar="N", help="How many words each utterance has, as N or MIN:MAX.")]
Rescore = Annotated[Path | None, Option(metavar="ARPA", help="A second language model, to rank the 100 best.")]
Lm = Annotated[Path | None, Option(metavar="ARPA", help="A language model over words or tokens.")]
Lexicon = Annotated[
    str | None, Option(metavar="FILE", help="The only words allowed: a dictionary, a word list or cmudict.")
]
Beam = Annotated[int | None, Option(metavar="N", help="The width of the beam, or the size of the stack.")]
LmWeight = Annotated[float | None, Option(metavar="X", help="The factor on the language model's scores.")]
Bonus = Annotated[float | None, Option(metavar="X", help="What each word adds to a score; more gives more words.")]
Root = Annotated[
    Path | None, Option(metavar="DIR", help="Where a known corpus lies, or where another toolkit's paths start.")
]
Device = Annotated[str | None, Option(metavar="NAME", help="Such as cpu or cuda:1. Default: a GPU if there is one.")]
Precision = Annotated[str | None, Option(metavar="NAME", help="32 or bf16. Default: bf16 only for hub models.")]
Imports = Annotated[list[str] | None, Option("--import", metavar="MODULE", help="Import your own components first.")]
Vtln = Annotated[bool | None, Option("--vtln/--no-vtln", help="Warp each speaker's frequencies to the model's own.")]
Corpus = Annotated[
    str,
    Argument(help="A folder of audio and text, a manifest, a table, a Kaldi directory, or a split like timit:test."),
]
Inputs = Annotated[list[str], Argument(help="Audio files, folders of them, or any corpus such as an4:test.")]
Json = Annotated[bool, Option("--json", help="Print the score record as JSON.")]


def open_model(source: str, imports: list[str] | None, device: str | None, precision: str | None) -> "Recognizer":
    with lasting():
        from asrkit.loader import load

    for module in imports or ():
        folder, name = os.path.split(module.removesuffix(".py"))
        sys.path.insert(0, os.path.abspath(folder))
        importlib.import_module(name)
    return load(source, device, precision)


def print_record(record: dict[str, Any], as_json: bool) -> None:
    from asrkit.scoring.errors import describe

    groups = record.get("by", {})
    rows = {"": record} | ({"oracle": record["oracle"]} if "oracle" in record else {})
    width = max(map(len, [*rows, *groups]))
    lines = [f"{name:<{width + 2 * bool(name)}}{describe(r)}".strip() for name, r in [*rows.items(), *groups.items()]]
    print(json.dumps(record) if as_json else "\n".join(lines))
