"""The one text normalisation, applied to training text, lexicons, language models and both sides of a score."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

RESERVED = "|▁"  # Tokenizers mark word boundaries with these.
_SPOKEN = "%&@#"  # Unicode calls these punctuation, but they stand for words.
_JOINERS = "\u200c\u200d"  # Invisible, but part of Persian and Indic spelling.
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_STOPS = re.compile(r"(?<!\d)[.,:]|[.,:](?!\d)")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


@dataclass(frozen=True)
class TextNormalizer:
    """Unicode NFC, single spaces, and by default lower case and no punctuation.

    Punctuation becomes a space, except `.`, `,` or `:` between digits, and an apostrophe inside a word or at its end
    where it closes no quotation. Letters, combining marks, digits and symbols always stay.
    """

    lowercase: bool = True
    strip_punctuation: bool = True

    def __call__(self, text: str) -> str:
        words = [_normalized(word, self.lowercase, self.strip_punctuation) for word in text.split()]
        text = " ".join(filter(None, words))
        return _unquoted(text) if self.strip_punctuation and "'" in text else text


def _unquoted(text: str) -> str:
    words, quoting = [], False
    for word in text.replace("''", " ").split():
        bare = word.strip("'")
        quoting = quoting or word[0] == "'"
        if bare:
            words.append(bare + "'" * (word[-1] == "'" and not quoting))
        quoting = quoting and word[-1] != "'"
    return " ".join(words)


@lru_cache(maxsize=1 << 16)
def _normalized(word: str, lowercase: bool, strip_punctuation: bool) -> str:
    word = word.lower() if lowercase else word
    if word.isascii() and word.isalnum():
        return word
    kept = []
    for character in word.translate(_APOSTROPHES) if strip_punctuation else word:
        category = unicodedata.category(character)
        if character in RESERVED + "\u200b" or (
            strip_punctuation and category[0] == "P" and character not in _SPOKEN + "'.,:"
        ):
            kept.append(" ")
        elif category not in ("Cc", "Cf", "Cs") or character in _JOINERS:
            kept.append(character)
    word = unicodedata.normalize("NFC", "".join(kept))
    if strip_punctuation:
        word = _STOPS.sub(" ", word)
    return " ".join(word.split())


def is_unspaced(text: str) -> bool:
    """Whether most of the text is in a script that puts no spaces between words, such as Chinese or Thai."""
    return not text.isascii() and 2 * len(_UNSPACED.findall(text)) > len(text) - text.count(" ")
