"""Text to token ids and back. Token 0 is always the blank."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from asrkit.files import suggest

BLANK = "<blank>"
SEPARATORS = ("|", " ")
WORD_START = "▁"
KINDS = ("char", "phone", "unigram", "bpe")


def marks_words(tokens: Iterable[str]) -> bool:
    """Whether the tokens are letters or pieces that can mark a word's edge, as phones cannot."""
    return any(token in SEPARATORS or token.startswith(WORD_START) for token in tokens)


def spell_out(tokens: Iterable[str]) -> str:
    """Join letters or pieces into words."""
    return " ".join("".join(tokens).replace("|", " ").replace(WORD_START, " ").split())


class Tokenizer:
    """Characters with `|` between words, phones that the text separates by spaces, or SentencePiece's pieces."""

    def __init__(self, kind: str, tokens: Sequence[str], pieces: bytes | None = None) -> None:
        self.kind, self.tokens, self.pieces = kind, list(tokens), pieces
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        if pieces is not None:
            import sentencepiece

            self._processor = sentencepiece.SentencePieceProcessor(model_proto=pieces)

    @classmethod
    def train(cls, kind: str, texts: Sequence[str], vocab_size: int = 256) -> "Tokenizer":
        """Learn the tokens of normalised text. `vocab_size` bounds the subword kinds."""
        if kind not in KINDS:
            raise ValueError(f"There is no tokenizer {kind!r}. {suggest(kind, KINDS)}")
        if kind == "phone":
            return cls(kind, [BLANK, *sorted({phone for text in texts for phone in text.split()})])
        letters = sorted(set().union(*texts) - {" "})
        if kind == "char":
            return cls(kind, [BLANK, "|", *letters])
        if vocab_size < len(letters) + 2:
            raise ValueError(
                f"The text has {len(letters)} characters: set tokenizer.vocab_size above {len(letters) + 1}."
            )
        import sentencepiece

        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type=kind,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",  # The default, NFKC, would not round-trip.
            max_sentence_length=1 << 20,
            unk_id=0,  # No target holds it, so its place serves as the blank.
            unk_piece=BLANK,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        return cls(kind, processor.id_to_piece(list(range(len(processor)))), model.getvalue())

    def split(self, text: str) -> list[str]:
        """The tokens of normalised text, including any that this tokenizer lacks."""
        if self.pieces is not None:
            return self._processor.encode(text, out_type=str)
        return text.split() if self.kind == "phone" else list(text.replace(" ", "|"))

    def encode(self, text: str) -> list[int]:
        tokens = self.split(text)
        if missing := sorted(set(tokens) - self.ids.keys()):
            raise ValueError(f"the model has no token for {' '.join(missing)}")
        return [self.ids[token] for token in tokens]

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, "tokens": self.tokens, "pieces": self.pieces}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Tokenizer":
        return cls(**state)
