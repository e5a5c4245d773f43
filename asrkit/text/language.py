"""The text side of a model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from asrkit.files import some
from asrkit.records import Utterance
from asrkit.text.automaton import Automaton
from asrkit.text.lexicon import Lexicon
from asrkit.text.normalize import TextNormalizer
from asrkit.text.phones import fold_timit
from asrkit.text.tokenizers import Tokenizer

if TYPE_CHECKING:
    from asrkit.text.ngram import NgramLM


@dataclass
class Language:
    """What a model knows about text.

    Attributes:
        metric: what words are scored by, `wer` or `cer`.
        timit_set: 61, 48 or 39 if the phones are that set of TIMIT's labels.
        folded: whether those are scored as 39.
        grammar: the only sentences allowed, in place of `lm`.
        rescoring: a second model, which ranks the best readings under the first.
    """

    tokenizer: Tokenizer
    normalizer: TextNormalizer = field(default_factory=TextNormalizer)
    metric: str = "wer"
    timit_set: int | None = None
    lexicon: Lexicon | None = None
    lm: "NgramLM | None" = None
    grammar: Automaton | None = None
    rescoring: "NgramLM | None" = None
    folded: bool = True

    def phones(self, utterance: Utterance) -> list[str]:
        """The utterance's own phones, or else each word's likeliest. A word that the lexicon lacks stands as itself."""
        if utterance.phones:
            return fold_timit(utterance.phones, self.timit_set) if self.timit_set else list(utterance.phones)
        words, lexicon = self.normalizer(utterance.text).split(), self.lexicon or Lexicon([])
        return [phone for word in words for phone in (lexicon.likeliest(word) if word in lexicon else [word])]

    def unknown_words(self, utterance: Utterance) -> list[str]:
        return sorted({word for word in self.normalizer(utterance.text).split() if word not in (self.lexicon or ())})

    def target(self, utterance: Utterance) -> str:
        """The text that the tokenizer should encode."""
        if self.tokenizer.kind != "phone":
            return self.normalizer(utterance.text)
        if not utterance.phones and (unknown := self.unknown_words(utterance)):
            raise ValueError(f"the lexicon has no pronunciation for {some(unknown)}")
        return " ".join(self.phones(utterance))

    def state(self) -> dict[str, Any]:
        return {
            "tokenizer": self.tokenizer.state(),
            "normalizer": asdict(self.normalizer),
            "metric": self.metric,
            "timit_set": self.timit_set,
            "folded": self.folded,
            "lexicon": self.lexicon.state() if self.lexicon else None,
            "lm": self.lm.state() if self.lm else None,
            "grammar": vars(self.grammar) if self.grammar else None,
            "rescoring": self.rescoring.state() if self.rescoring else None,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Language":
        language = cls(Tokenizer.from_state(state["tokenizer"]), TextNormalizer(**state["normalizer"]))
        language.metric, language.timit_set, language.folded = (
            state["metric"],
            state["timit_set"],
            state.get("folded", True),
        )
        language.lexicon = state["lexicon"] and Lexicon.from_state(state["lexicon"])
        language.grammar = Automaton(**state["grammar"]).checked() if state.get("grammar") else None
        for name in filter(state.get, ("lm", "rescoring")):
            from asrkit.text.ngram import NgramLM

            setattr(language, name, NgramLM.from_state(state[name]))
        return language
