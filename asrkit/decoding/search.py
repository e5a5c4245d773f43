"""Search settings, and the search that they describe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from asrkit.decoding.greedy import GreedySearch
from asrkit.files import StrPath, suggest
from asrkit.records import Hypothesis
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon

if TYPE_CHECKING:
    from asrkit.text.ngram import NgramLM

Search = Callable[[Tensor, Tensor], list[list[Hypothesis]]]
NAMES = ("greedy", "beam", "prefix")


@dataclass(frozen=True)
class Settings:
    """Which search to run, and how.

    Attributes:
        beam: how many prefixes a CTC search keeps.
        lm_weight, bonus: the factor on the language model's natural logs, and what each of its words adds.
        closed: whether only the lexicon's words, or without one the language model's, may come out.
    """

    name: str = "greedy"
    beam: int = 16
    lm_weight: float = 0.5
    bonus: float | None = None
    closed: bool = False

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise ValueError(f"There is no search {self.name!r}. {suggest(self.name, NAMES)}")


def gives_phones(settings: Settings, language: Language) -> bool:
    return language.tokenizer.kind == "phone" and not (settings.closed and settings.name == "beam")


def build_search(settings: Settings, language: Language, nbest: int = 1) -> Search:
    """Searches are imported on demand, so that best path does not wait for Numba."""
    tokens, phones = language.tokenizer.tokens, language.tokenizer.kind == "phone"
    if nbest > 1 and settings.name != "beam":
        raise ValueError(f"The {settings.name} search gives one hypothesis. For an N-best list use the beam search.")
    if settings.name == "greedy":
        return GreedySearch(tokens, phones)
    if settings.name == "prefix":
        from asrkit.decoding.prefix import PrefixSearch

        return PrefixSearch(tokens, phones=phones)
    from asrkit.decoding.beam import BeamSearch

    lm, lexicon = language.lm, None
    if settings.closed:
        lexicon = language.lexicon or (lm and lm.vocabulary)
    beam = max(settings.beam, 2 * nbest) if nbest > 1 else settings.beam
    return BeamSearch(tokens, beam, lm, lexicon, settings.lm_weight, settings.bonus, nbest, phones=phones)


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
    """Apply a user's options. Any but `search` implies the beam search, and none is ever ignored."""
    options = {"lm": lm, "lexicon": lexicon, "beam": beam, "lm_weight": lm_weight, "bonus": bonus}
    given = {name: value for name, value in options.items() if value is not None}
    settings = replace(settings, name=search or ("beam" if given else settings.name))
    if given and settings.name != "beam":
        raise ValueError(f"The {settings.name} search takes no {' or '.join(given)}. Use the beam search.")
    if lexicon is not None:
        language = replace(language, lexicon=Lexicon.of(lexicon).normalized(language.normalizer))
    if lm is not None:
        from asrkit.decoding.vocabulary import is_over_tokens
        from asrkit.text.ngram import NgramLM

        language = replace(language, lm=lm if isinstance(lm, NgramLM) else NgramLM.from_arpa(lm))
        assert language.lm
        needs_lexicon = language.tokenizer.kind == "phone" and not is_over_tokens(
            language.lm, language.tokenizer.tokens
        )
        closed = language.lexicon is not None and (settings.closed or needs_lexicon)
        settings = Settings("beam", settings.beam, closed=closed)  # The tuned weights belong to the old model.
    numbers = {name: given[name] for name in ("beam", "lm_weight", "bonus") if name in given}
    return replace(settings, closed=settings.closed or lexicon is not None, **numbers), language  # type: ignore[arg-type]
