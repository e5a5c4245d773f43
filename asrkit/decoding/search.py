"""Search settings, and how a user's options change them."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from asrkit.files import StrPath, suggest
from asrkit.heads import HMM, Templates
from asrkit.records import Hypothesis
from asrkit.text.language import Language
from asrkit.text.lexicon import SMALL_LEXICON, Lexicon

if TYPE_CHECKING:
    from asrkit.text.ngram import NgramLM

log = logging.getLogger(__name__)

Search = Callable[[Tensor, Tensor], list[list[Hypothesis]]]
CONNECTED = ("one_pass", "two_level", "level_building")


class Kind(StrEnum):
    """Of a model, as messages name it."""

    CTC = "a CTC"
    HMM = "an HMM"
    TEMPLATES = "a template"


FITTING = {
    Kind.CTC: ("greedy", "beam", "prefix", *CONNECTED),
    Kind.HMM: ("viterbi", "astar", *CONNECTED),
    Kind.TEMPLATES: CONNECTED,
}
_LANGUAGE = {"lm", "lexicon", "lm_weight", "bonus"}
_CONSTRAINTS = {"grammar", "num_words"}
OPTIONS = {
    "greedy": set(),
    "prefix": set(),
    "beam": {*_LANGUAGE, "beam", "nbest"},
    "viterbi": {*_LANGUAGE, *_CONSTRAINTS, "beam", "nbest", "rescore"},
    "astar": {*_LANGUAGE, *_CONSTRAINTS, "beam", "nbest"},
    "one_pass": {*_LANGUAGE, *_CONSTRAINTS, "beam"},
    "level_building": {*_LANGUAGE, *_CONSTRAINTS, "nbest"},
    "two_level": {*_LANGUAGE, *_CONSTRAINTS, "nbest"},
}
BEAMS = {"greedy": 16, "prefix": 16, "beam": 16, "viterbi": 12, "astar": 1000} | dict.fromkeys(CONNECTED, 0)
MOST_WORDS = 200
TWO_LEVEL_SECONDS = 15.0


@dataclass(frozen=True)
class Settings:
    """Which search to run, and how.

    Attributes:
        beam: how many prefixes the beam search or the stack keeps, or else a width in nats of the language model.
        lm_weight, bonus: the factor on the language model's natural logs, and what each of its words adds.
        closed: whether only the lexicon's words, or without one the language model's, may come out.
        num_words: the least and the most words of an utterance.
    """

    name: str = "greedy"
    beam: int = 16
    lm_weight: float = 0.5
    bonus: float | None = None
    closed: bool = False
    num_words: tuple[int, int] | None = None


def kind_of(head: nn.Module) -> Kind:
    return Kind.HMM if isinstance(head, HMM) else Kind.TEMPLATES if isinstance(head, Templates) else Kind.CTC


def check_name(name: str, kind: Kind) -> None:
    if name not in OPTIONS:
        raise ValueError(f"There is no search {name!r}. {suggest(name, OPTIONS)}")
    if name not in FITTING[kind]:
        raise ValueError(f"The {name} search does not work with {kind} model. Choose from {', '.join(FITTING[kind])}.")


def gives_phones(settings: Settings, language: Language) -> bool:
    return language.tokenizer.kind == "phone" and not (settings.closed and OPTIONS[settings.name])


def word_counts(value: int | str | tuple[int, int]) -> tuple[int, int]:
    text = ":".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[:-]\s*(\d{1,9})\s*)?", text)
    least, most = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not max(least, 1) <= most <= MOST_WORDS:
        raise ValueError(f"The number of words must be N or MIN:MAX, from 1 to {MOST_WORDS}, not {text!r}.")
    return least, most


def _chosen(settings: Settings, kind: Kind, search: str | None, needed: set[str]) -> Settings:
    """The search that was named, or else the present one, or else the first that takes all the options."""
    fitting = [name for name in OPTIONS if name in FITTING[kind] and needed <= OPTIONS[name]]
    name = search or (settings.name if settings.name in fitting or not fitting else fitting[0])
    check_name(name, kind)
    if refused := sorted(needed - OPTIONS[name]):
        other = f"Use {' or '.join(fitting)}." if fitting else f"No search for {kind} model takes all that was given."
        raise ValueError(f"The {name} search takes no {' or '.join(refused)}. {other}")
    if kind == Kind.CTC and (name in CONNECTED) != (settings.name in CONNECTED):
        settings = replace(settings, lm_weight=0.5, bonus=None)  # The tuned ones may be those of a model over tokens.
    return replace(settings, name=name, beam=settings.beam if BEAMS[name] == BEAMS[settings.name] else BEAMS[name])


def configure(
    settings: Settings,
    language: Language,
    kind: Kind,
    search: str | None = None,
    lm: "StrPath | NgramLM | None" = None,
    lexicon: Any = None,
    beam: int | None = None,
    lm_weight: float | None = None,
    bonus: float | None = None,
    grammar: StrPath | None = None,
    num_words: int | str | tuple[int, int] | None = None,
    rescore: "StrPath | NgramLM | None" = None,
    nbest: int = 1,
) -> tuple[Settings, Language]:
    """Apply a user's options. None is ever ignored: it brings in a search that takes it, or is refused."""
    numbers: dict[str, Any] = {"beam": beam, "lm_weight": lm_weight, "bonus": bonus}
    numbers["num_words"] = settings.num_words if num_words is None else word_counts(num_words)
    numbers = {name: value for name, value in numbers.items() if value is not None}
    others = {
        "lm": lm,
        "lexicon": lexicon,
        "grammar": grammar or language.grammar,
        "rescore": rescore or language.rescoring,
    }
    needed = {*numbers, *(name for name, value in others.items() if value is not None), *["nbest"] * (nbest > 1)}
    if {"lm", "grammar"} <= needed:
        raise ValueError("A grammar takes the language model's place. Give only one of them.")
    settings, is_ctc = _chosen(settings, kind, search, needed), kind == Kind.CTC
    if lexicon is not None:
        words = Lexicon.of(lexicon).normalized(language.normalizer)
        if "grammar" in needed:  # That limits the words already, so the model's other pronunciations can stay.
            own = (entry for entry in (language.lexicon or Lexicon([])).entries() if entry[0] not in words)
            language = replace(language, lexicon=Lexicon([*own, *words.entries()], words.name))
        else:
            language = replace(language, lexicon=words, lm=_covering(words, language, settings.closed, is_ctc))
        settings = replace(settings, closed=True)
    if lm is not None:
        from asrkit.decoding.vocabulary import is_over_tokens

        language, closed = replace(language, lm=(model := _ngram(lm))), settings.closed and language.lexicon is not None
        gives_words = language.tokenizer.kind != "phone" or lexicon is not None
        if settings.name in CONNECTED and gives_words and is_over_tokens(model, language.tokenizer.tokens) and is_ctc:
            raise ValueError(f"{model.name} is over tokens, and the {settings.name} search needs a model over words.")
        if language.tokenizer.kind == "phone" and lexicon is None and not _whole_words(language):
            closed = language.lexicon is not None and not is_over_tokens(model, language.tokenizer.tokens)
        # A CTC model's tuned weights belong to its old language model. An HMM's mostly follow its acoustic scores.
        settings = replace(Settings(settings.name, settings.beam) if is_ctc else settings, closed=closed)
    if grammar is not None:
        from asrkit.text.grammar import read_grammar

        is_phone = language.tokenizer.kind == "phone"
        if lexicon is not None and not is_phone:
            raise ValueError("This model spells a grammar's words itself, so it takes no lexicon beside one.")
        automaton = read_grammar(grammar) if is_phone and not settings.closed else None
        if of_words := not (automaton and {*automaton.words} <= language.tokenizer.ids.keys()):
            automaton = read_grammar(grammar, language.normalizer)
        language, settings = replace(language, grammar=automaton), replace(settings, closed=of_words)
    if nbest > 1 and settings.name in CONNECTED:
        log.info(f"The {settings.name} search lists the best string of each length, and no others.")
    if rescore is not None:
        language = replace(language, rescoring=_ngram(rescore))
    return replace(settings, **numbers), language


def _whole_words(language: Language) -> bool:
    return language.lexicon is not None and all(word in language.tokenizer.ids for word in language.lexicon)


def _ngram(source: "StrPath | NgramLM") -> "NgramLM":
    from asrkit.text.ngram import NgramLM

    return source if isinstance(source, NgramLM) else NgramLM.from_arpa(source)


def _covering(lexicon: Lexicon, language: Language, over_words: bool, is_ctc: bool) -> "NgramLM | None":
    """The stored language model, if it is of any use with a new lexicon."""
    if language.lm is None:
        return None
    from asrkit.decoding.vocabulary import is_over_tokens

    if not over_words and is_over_tokens(language.lm, language.tokenizer.tokens):
        return language.lm if is_ctc else None
    known = set(map(language.normalizer, language.lm.vocabulary))
    shared = len(known & lexicon.keys())
    if 2 * shared > len(lexicon) or (len(lexicon) > SMALL_LEXICON and shared > len(known) / 20):
        return language.lm
    log.info(f"The model's language model lacks most words of {lexicon.name}, and is not used.")
    return None
