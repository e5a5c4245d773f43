"""Back-off n-gram language models."""

import contextlib
import hashlib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.files import StrPath, cache_dir, replacing
from asrkit.kernels.ngram import Table, score_words
from asrkit.text import arpa, kneser_ney

CACHED_FROM = 1 << 20  # Bytes. A smaller file is parsed as fast as its cache is read.
CACHE_EDITION = 1
STORED = "the model's language model"
Sentence = str | Sequence[str]


class NgramLM:
    """A model over `words`, which include `<s>`, `</s>` and `<unk>`. Scores are log10, as in ARPA files and KenLM."""

    def __init__(self, words: Sequence[str], table: Table, name: str = "the language model") -> None:
        self.words, self.table, self.name = list(words), table, name
        self.start, self.end, self.unknown = map(self.words.index, arpa.MARKERS)
        self.start_state = self.start + 1

    @classmethod
    def estimate(cls, sentences: Iterable[Sentence], order: int = 3, vocabulary: Iterable[str] = ()) -> "NgramLM":
        """Interpolated modified Kneser-Ney. `vocabulary` adds words that the text may lack."""
        return cls(*kneser_ney.estimate(map(_split, sentences), order, vocabulary))

    @classmethod
    def uniform(cls, vocabulary: Iterable[str]) -> "NgramLM":
        """Every word as likely as any other."""
        words = list(dict.fromkeys([*arpa.MARKERS, *vocabulary]))
        table, log_probs = arpa.empty_table(len(words) + 1), np.full(len(words), -np.log10(len(words) - 1))
        arpa.add_level(table, 0, 1, np.arange(len(words)), log_probs, 0 * log_probs)
        return cls(words, table)

    @classmethod
    def from_arpa(cls, path: StrPath) -> "NgramLM":
        """Read a plain or gzipped file. A large one is cached under the hash of its bytes, so it is never stale."""
        path = Path(path).expanduser()
        if path.stat().st_size < CACHED_FROM:
            return cls(*arpa.parse_arpa(path, path.read_bytes()), str(path))
        cache = cache_dir() / "lm" / f"{hashlib.sha256(bytes(path.resolve())).hexdigest()[:24]}-{CACHE_EDITION}.npz"
        with (
            contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            np.load(cache) as stored,
            path.open("rb") as stream,
        ):
            if stored["digest"] == hashlib.file_digest(stream, "sha256").hexdigest():
                return cls._from_arrays(stored, str(path))
        data = path.read_bytes()
        lm = cls(*arpa.parse_arpa(path, data), str(path))
        with contextlib.suppress(OSError), replacing(cache) as temporary:  # A read-only home costs only time.
            np.savez(temporary, digest=hashlib.sha256(data).hexdigest(), **lm.state())
        return lm

    def to_arpa(self, path: StrPath) -> None:
        arpa.write_arpa(path, self.words, self.table)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)} | {"<UNK>": self.unknown}

    @property
    def vocabulary(self) -> list[str]:
        """The words without the three markers."""
        return [word for word in self.words if word not in arpa.MARKERS]

    @property
    def counts(self) -> list[int]:
        """How many n-grams there are of each order."""
        return np.diff(arpa.level_starts(self.table)).tolist()

    @property
    def order(self) -> int:
        return len(self.counts)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def word_scores(self, words: Sentence, bos: bool = True, eos: bool = True) -> list[float]:
        """The log10 probability of each word, after `<s>` if `bos`, and of `</s>` last if `eos`."""
        return self._scores([*_split(words), *[arpa.END] * eos], self.start_state if bos else 0, -1).tolist()

    def score(self, words: Sentence, bos: bool = True, eos: bool = True) -> float:
        return sum(self.word_scores(words, bos, eos))

    def perplexity(self, sentences: Iterable[Sentence]) -> float:
        """For each word and sentence end. Unknown words count as `<unk>`."""
        words = [word for sentence in sentences for word in (*_split(sentence), arpa.END)]
        if not words:
            raise ValueError("There is no text to measure the perplexity of.")
        return float(10 ** -self._scores(words, self.start_state, self.end).mean())

    def _scores(self, words: Sequence[str], state: int, restart: int) -> np.ndarray:
        scores = np.empty(len(words))
        score_words(
            self.table, np.array([self.ids.get(w, self.unknown) for w in words], np.int32), state, restart, scores
        )
        return scores

    def state(self) -> dict[str, Any]:
        return {"vocabulary": np.frombuffer("\n".join(self.words).encode(), np.uint8), **self.table._asdict()}

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, Any], name: str) -> "NgramLM":
        return cls(
            arrays["vocabulary"].tobytes().decode().split("\n"), Table(*(arrays[k] for k in Table._fields)), name
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "NgramLM":
        """From a checkpoint. The kernels follow these indices unchecked, so they are checked here."""
        lm = cls._from_arrays(state, STORED)
        table, size = lm.table, len(lm.table.words)
        if not (
            [(a.dtype, a.shape) for a in table] == [(a.dtype, a.shape) for a in arpa.empty_table(size)]
            and table.first[0] == 1
            and table.first[1] == len(lm.words) + 1
            and table.first[-1] == size
            and (np.diff(table.first) >= 0).all()
            and (table.first[:-1] > np.arange(size)).all()
            and ((table.suffix[1:] >= 0) & (table.suffix[1:] < np.arange(1, size))).all()
        ):
            raise ValueError("its language model is damaged.")
        return lm


def _split(sentence: Sentence) -> Sequence[str]:
    return sentence.split() if isinstance(sentence, str) else sentence
