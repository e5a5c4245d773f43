"""`asrkit inspect`."""

import json
from typing import Annotated

from typer import Exit, Option

from asrkit.cli import options
from asrkit.console import lasting
from asrkit.files import some


def inspect(
    corpus: options.Corpus,
    lexicon: Annotated[str, Option(metavar="FILE", help="Where the words are looked up.")] = "cmudict",
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON, with every missing word.")] = False,
    root: options.Root = None,
) -> None:
    """Print a corpus's hours, speakers, rates, lengths, missing words and problems. With a problem, exit with 1."""
    with lasting():
        from asrkit.data.corpora import read_utterances
        from asrkit.data.summary import summary

    problems: list[str] = []
    found = summary(read_utterances(corpus, root, problems=problems, strict=False), lexicon, problems)
    missing = found["missing_words"]
    rows = {
        "utterances": f"{found['utterances']:,}",
        "hours": f"{found['hours']:.2f} ({60 * found['hours']:,.1f} minutes)",
        "speakers": f"{found['speakers'] or 'not given'}",
        "files": "; ".join(f"{count:,} of {form}" for form, count in found["files"].items()),
        "seconds": ", ".join(f"{name} {value:.2f}" for name, value in found["seconds"].items()),
        "words": f"{found['words']:,}, of which {found['vocabulary']:,} differ",
        "characters": found["characters"],
        "fields": ", ".join(found["fields"]),
        "missing": f"{len(missing):,} words are not in {lexicon}: ".rstrip("" if missing else ": ")
        + some((f"{word} ({count})" for word, count in missing.items()), 30),
        "problems": "\n  ".join([f"{len(problems):,}", *problems]),
    }
    print(json.dumps(found, ensure_ascii=False) if as_json else "\n".join(f"{k:<12}{v}" for k, v in rows.items() if v))
    if problems:
        raise Exit(1)
