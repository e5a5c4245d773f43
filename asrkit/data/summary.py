"""A corpus in figures, and all that is wrong with it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from asrkit.console import track
from asrkit.data.audio import audio_form
from asrkit.data.durations import scan
from asrkit.records import Utterance
from asrkit.text.lexicon import Lexicon
from asrkit.text.normalize import TextNormalizer

MOST_LETTERS = 33  # In a second: as many as the default model has frames.


def summary(utterances: Sequence[Utterance], lexicon: str, problems: list[str]) -> dict[str, Any]:
    """`problems` gains the faults that are found here."""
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
