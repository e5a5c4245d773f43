"""Search settings, and the search that they describe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from asrkit.decoding.greedy import GreedySearch
from asrkit.files import StrPath, suggest
from asrkit.heads import HMM
from asrkit.model import Model
from asrkit.records import Hypothesis
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon

if TYPE_CHECKING:
    from asrkit.text.ngram import NgramLM

Search = Callable[[Tensor, Tensor], list[list[Hypothesis]]]
CTC_SEARCHES, HMM_SEARCHES = ("greedy", "beam", "prefix"), ("viterbi",)
WITH_LANGUAGE = ("beam", "viterbi")
LONGEST_LIST = 1000


@dataclass(frozen=True)
class Settings:
    """Which search to run, and how.

    Attributes:
        beam: how many prefixes a CTC search keeps, or the Viterbi search's width in nats of the language model.
        lm_weight, bonus: the factor on the language model's natural logs, and what each of its words adds.
        closed: whether only the lexicon's words, or without one the language model's, may come out.
    """

    name: str = "greedy"
    beam: int = 16
    lm_weight: float = 0.5
    bonus: float | None = None
    closed: bool = False


def check_name(name: str, is_hmm: bool) -> None:
    if name not in CTC_SEARCHES + HMM_SEARCHES:
        raise ValueError(f"There is no search {name!r}. {suggest(name, CTC_SEARCHES + HMM_SEARCHES)}")
    if name not in (fitting := HMM_SEARCHES if is_hmm else CTC_SEARCHES):
        kind = "an HMM" if is_hmm else "a CTC"
        raise ValueError(f"The {name} search does not work with {kind} model. Choose from {', '.join(fitting)}.")


def gives_phones(settings: Settings, language: Language) -> bool:
    return language.tokenizer.kind == "phone" and not (settings.closed and settings.name in WITH_LANGUAGE)


def build_search(settings: Settings, language: Language, model: Model, nbest: int = 1) -> Search:
    """Searches are imported on demand, so that best path does not wait for Numba."""
    check_name(settings.name, isinstance(model.head, HMM))
    tokens, phones, lm = language.tokenizer.tokens, language.tokenizer.kind == "phone", language.lm
    if not 1 <= nbest <= LONGEST_LIST:
        raise ValueError(f"An N-best list may have from 1 to {LONGEST_LIST:,} entries, not {nbest:,}.")
    if nbest > 1 and settings.name not in WITH_LANGUAGE:
        raise ValueError(f"The {settings.name} search gives one hypothesis. For an N-best list use the beam search.")
    if settings.name == "greedy":
        return GreedySearch(tokens, phones)
    if settings.name == "prefix":
        from asrkit.decoding.prefix import PrefixSearch

        return PrefixSearch(tokens, phones=phones)
    lexicon = language.lexicon if settings.closed else None
    if settings.name == "beam":
        from asrkit.decoding.beam import BeamSearch

        words = lm.vocabulary if lm and settings.closed and lexicon is None else lexicon
        beam = max(settings.beam, 2 * nbest) if nbest > 1 else settings.beam
        return BeamSearch(tokens, beam, lm, words, settings.lm_weight, settings.bonus, nbest, phones=phones)
    from asrkit.decoding.viterbi import ViterbiSearch
    from asrkit.text.ngram import NgramLM

    hmms = tokens, model.head.table, model.head.stay.cpu().numpy(), model.clock, model.head.scale
    lm = lm or NgramLM.uniform(lexicon or tokens)
    return ViterbiSearch(*hmms, lm, lexicon, settings.lm_weight, settings.bonus or 0.0, settings.beam, nbest)


def configure(
    settings: Settings,
    language: Language,
    search: str | None = None,
    lm: "StrPath | NgramLM | None" = None,
    lexicon: Any = None,
    beam: int | None = None,
    lm_weight: float | None = None,
    bonus: float | None = None,
) -> tuple[Settings, Language]:
    """Apply a user's options. For a CTC model any but `search` implies the beam search, so none is ever ignored."""
    options: dict[str, Any] = {"lm": lm, "lexicon": lexicon, "beam": beam, "lm_weight": lm_weight, "bonus": bonus}
    given = {name: value for name, value in options.items() if value is not None}
    is_hmm = settings.name in HMM_SEARCHES
    settings = replace(settings, name=search or ("beam" if given and not is_hmm else settings.name))
    check_name(settings.name, is_hmm)
    if given and settings.name not in WITH_LANGUAGE:
        raise ValueError(f"The {settings.name} search takes no {' or '.join(given)}. Use the beam search.")
    if lexicon is not None:
        words = Lexicon.of(lexicon).normalized(language.normalizer)
        language = replace(language, lexicon=words, lm=_covering(words, language, settings.closed, is_hmm))
        settings = replace(settings, closed=True)
    if lm is not None:
        from asrkit.decoding.vocabulary import is_over_tokens
        from asrkit.text.ngram import NgramLM

        model = lm if isinstance(lm, NgramLM) else NgramLM.from_arpa(lm)
        language, closed = replace(language, lm=model), settings.closed and language.lexicon is not None
        if language.tokenizer.kind == "phone" and lexicon is None:
            closed = language.lexicon is not None and not is_over_tokens(model, language.tokenizer.tokens)
        # A CTC model's tuned weights belong to its old language model. An HMM's mostly follow its acoustic scores.
        settings = replace(settings if is_hmm else Settings("beam", settings.beam), closed=closed)
    return replace(
        settings, **{name: given[name] for name in ("beam", "lm_weight", "bonus") if name in given}
    ), language


def _covering(lexicon: Lexicon, language: Language, over_words: bool, is_hmm: bool) -> "NgramLM | None":
    """The stored language model, if it is of any use with a new lexicon."""
    if language.lm is None:
        return None
    from asrkit.decoding.vocabulary import is_over_tokens

    if not over_words and is_over_tokens(language.lm, language.tokenizer.tokens):
        return None if is_hmm else language.lm
    known = set(map(language.normalizer, language.lm.vocabulary))
    return language.lm if len(known & lexicon.keys()) > min(len(known), len(lexicon)) / 20 else None
