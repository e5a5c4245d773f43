"""Scoring a recogniser on utterances."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from asrkit.files import some
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance

log = logging.getLogger(__name__)


@dataclass
class Evaluation:
    """A score record, and the texts behind it by utterance id."""

    record: dict[str, Any]
    references: dict[str, str]
    hypotheses: dict[str, str]
    unreadable: dict[str, Exception]


def evaluate(
    recognizer: Recognizer, utterances: Sequence[Utterance], track: Callable[[Any], Iterable[Any]] = iter
) -> Evaluation:
    """No utterance is left out: one whose audio cannot be read has an empty hypothesis, and so only errors."""
    references = {utterance.id: recognizer.reference(utterance) for utterance in utterances}
    if not any(references.values()) and any(u.text.strip() or u.phones for u in utterances):
        raise ValueError(f"{utterances[0].name}: the model gives words, but the corpus has only phones to score on.")
    if recognizer.scorer.metric == "per":
        unknown = {word for u in utterances if not u.phones for word in recognizer.language.unknown_words(u)}
        if unknown and recognizer.language.lexicon is None:
            raise ValueError("The model gives phones, but the corpus has only words. Give a lexicon to get words.")
        if unknown:
            log.warning(
                f"{len(unknown)} words have no pronunciation, and count as one phone each: {some(sorted(unknown))}"
            )
    hypotheses, unreadable = {}, {}
    for utterance, result in zip(track(utterances), recognizer.transcribe_all(utterances)):
        hypotheses[utterance.id] = "" if isinstance(result, Exception) else result[0].text
        if isinstance(result, Exception):
            unreadable[utterance.id] = result
    record = recognizer.scorer.record(zip(references.values(), hypotheses.values()))
    return Evaluation(
        record | ({"unreadable": len(unreadable)} if unreadable else {}), references, hypotheses, unreadable
    )
