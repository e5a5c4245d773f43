"""Search settings, and the search that they describe."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from asrkit.decoding.greedy import GreedySearch
from asrkit.files import suggest
from asrkit.records import Hypothesis
from asrkit.text.language import Language

Search = Callable[[Tensor, Tensor], list[list[Hypothesis]]]
NAMES = ("greedy", "beam", "prefix")


@dataclass(frozen=True)
class Settings:
    """Which search to run, and how.

    Attributes:
        beam: how many prefixes a CTC search keeps.
        lm_weight, bonus: the factor on the language model's natural logs, and what each of its words adds.
        closed: whether only the lexicon's words may come out.
    """

    name: str = "greedy"
    beam: int = 16
    lm_weight: float = 0.5
    bonus: float = 1.0
    closed: bool = False

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise ValueError(f"There is no search {self.name!r}. {suggest(self.name, NAMES)}")


def gives_phones(settings: Settings, language: Language) -> bool:
    return language.tokenizer.kind == "phone" and not (settings.closed and settings.name == "beam")


def build_search(settings: Settings, language: Language, nbest: int = 1) -> Search:
    """Searches are imported on demand, so that best path does not wait for Numba."""
    tokens = language.tokenizer.tokens
    if settings.name == "greedy":
        return GreedySearch(tokens)
    if settings.name == "prefix":
        from asrkit.decoding.prefix import PrefixSearch

        return PrefixSearch(tokens)
    from asrkit.decoding.beam import BeamSearch

    lexicon = language.lexicon if settings.closed else None
    beam = max(settings.beam, nbest)
    return BeamSearch(tokens, beam, language.lm, lexicon, settings.lm_weight, settings.bonus, nbest)
