"""`asrkit inspect`."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Exit, Option

from asrkit.cli import options
from asrkit.console import lasting, track
from asrkit.files import some
from asrkit.records import Utterance

MOST_LETTERS = 33  # In a second: as many as the default model has frames.


def _summary(utterances: Sequence[Utterance], lexicon: str, problems: list[str]) -> dict[str, Any]:
    import numpy as np

    from asrkit.data.audio import audio_form
    from asrkit.data.durations import scan
    from asrkit.text.lexicon import Lexicon
    from asrkit.text.normalize import TextNormalizer

    normalize, words, lengths, forms = TextNormalizer(), Counter[str](), [], dict[str, str]()
    for u, seconds in zip(track(utterances, "Reading"), scan(utterances, "Measuring", trusting=False)):
        words.update((text := normalize(u.text)).split())
        if isinstance(seconds, str):
            problems.append(f"{u.name}: {seconds}")
            continue
        lengths.append(seconds)
        forms[u.audio] = forms.get(u.audio) or audio_form(u.audio)
        faults = {
            "the transcript is empty": not (text or u.phones),
            f"{len(text)} characters are too many for {seconds:.2f} s": len(text) > MOST_LETTERS * seconds,
            f"it lasts {seconds:.0f} s, and training takes 60 by default": seconds > 60,
            f"it lasts {seconds:.2f} s, not the {u.seconds:g} that is listed": abs(seconds - (u.duration or seconds))
            > 0.1 + seconds / 50,
        }
        problems += [f"{u.name}: {fault}." for fault, holds in faults.items() if holds]
    known = Lexicon.of(lexicon).normalized(normalize) if words else Lexicon([])
    return {
        "utterances": len(utterances),
        "hours": sum(lengths) / 3600,
        "speakers": len({u.speaker for u in utterances} - {None}),
        "files": dict(Counter(forms.values()).most_common()),
        "seconds": dict(
            zip(("shortest", "median", "95%", "longest"), np.percentile(lengths or [0], [0, 50, 95, 100]).tolist())
        ),
        "words": words.total(),
        "vocabulary": len(words),
        "characters": "".join(sorted(set().union(*words))),
        "fields": sorted({key for u in utterances for key in u.extra or ()}),
        "missing_words": {word: count for word, count in words.most_common() if word not in known},
        "problems": problems,
    }


def inspect(
    corpus: options.Corpus,
    lexicon: Annotated[str, Option(metavar="FILE", help="Where the words are looked up.")] = "cmudict",
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON, with every missing word.")] = False,
    root: options.Root = None,
) -> None:
    """Print a corpus's hours, speakers, rates, lengths, missing words and problems. With a problem, exit with 1."""
    with lasting():
        from asrkit.data.corpora import read_utterances

    problems: list[str] = []
    found = _summary(read_utterances(corpus, root, problems=problems, strict=False), lexicon, problems)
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
