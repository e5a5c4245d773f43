"""Scoring a recogniser on utterances."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asrkit.data.corpora.timit import protocol_name
from asrkit.files import some, suggest
from asrkit.recognizer import Recognizer
from asrkit.records import Hypothesis, Utterance

log = logging.getLogger(__name__)

UNKNOWN = "(not given)"


@dataclass
class Evaluation:
    """A score record, and the texts behind it by utterance id."""

    record: dict[str, Any]
    references: dict[str, str]
    hypotheses: dict[str, str]
    unreadable: dict[str, Exception]


def groups_of(utterances: Sequence[Utterance], field: str) -> dict[str, list[int]]:
    """The utterances' indices by their speaker or an extra field, with numbers in their own order."""
    rows = [{"speaker": u.speaker} | {key.strip().lower(): x for key, x in (u.extra or {}).items()} for u in utterances]
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[" ".join(str(value).split()) if (value := row.get(field.lower())) not in (None, "") else UNKNOWN].append(
            index
        )
    if groups.keys() <= {UNKNOWN}:
        fields = {key for row in rows for key, value in row.items() if value is not None}
        raise ValueError(f"No utterance has the field {field!r}. {suggest(field, fields) if fields else ''}".strip())
    return {key: groups[key] for key in sorted(groups, key=lambda key: re.sub(r"\d+", lambda m: m[0].zfill(12), key))}


def evaluate(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    track: Callable[[Any], Iterable[Any]] = iter,
    nbest: int = 1,
    groups: Mapping[str, Sequence[int]] | None = None,
) -> Evaluation:
    """No utterance is left out: one whose audio cannot be read has an empty hypothesis, and so only errors.

    With `nbest`, the record has an `oracle` record of each list's best entry. With `groups`, it has theirs under `by`.
    """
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
    scorer, pairs, oracle, unreadable, notes = recognizer.scorer, [], [], {}, []
    for u, result in zip(track(utterances), recognizer.transcribe_all(utterances, nbest)):
        if isinstance(result, Exception):
            unreadable[u.id], result = result, [Hypothesis("", [], 0.0)]
        notes += [f"{u.id}: {result[0].note}"] * bool(result[0].note)
        options = [(references[u.id], hypothesis.text) for hypothesis in result]
        pairs.append(options[0])
        oracle.append(options[scorer.counts(options)[:, :3].sum(1).argmin() if nbest > 1 else 0])
    if notes:
        log.warning(f"{len(notes)} readings are empty or inexact. {some(notes, 2)}")
    record = scorer.record(pairs) | ({"unreadable": len(unreadable)} if unreadable else {})
    if name := protocol_name(utterances):
        record["protocol"] = f"{name}; {record['protocol']}"
    if nbest > 1:
        record["oracle"] = scorer.record(oracle)
    if groups:
        record["by"] = {name: scorer.record(pairs[index] for index in indices) for name, indices in groups.items()}
    return Evaluation(record, references, {u.id: text for u, (_, text) in zip(utterances, pairs)}, unreadable)
