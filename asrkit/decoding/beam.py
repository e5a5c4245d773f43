"""CTC prefix beam search."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit.decoding import vocabulary
from asrkit.decoding.shared import checked_lengths, checked_scores, joiner
from asrkit.files import some
from asrkit.kernels import cuda
from asrkit.kernels.beam import LN10, MAY, MUST, NEVER, NO_WORD, Rules, beam_search
from asrkit.kernels.threads import map_threads
from asrkit.records import Hypothesis
from asrkit.text.lexicon import Lexicon
from asrkit.text.ngram import NgramLM
from asrkit.text.tokenizers import SEPARATORS, WORD_START, marks_words, spell_out

log = logging.getLogger(__name__)

WIDEST = 10_000
MOST_PREFIXES = 200_000_000  # Frames times the beam, at 56 bytes each.
LETTER_SCORE = -2.0  # Nats for each letter by which an unknown word leaves the known spellings.


class BeamSearch:
    """Maps (B, T, V) natural-log scores and (B,) lengths to each utterance's hypotheses, best first, no two alike.

    Args:
        tokens: the blank first. `|` or a space ends a word, and `▁` starts one. Tokens with neither, such as phones,
            need a lexicon to give words.
        lm: a model over words or over these tokens, in either letter case. With no lexicon, any word can be spelled.
        lexicon: the only words allowed: anything that `Lexicon.of` takes. Letters and pieces spell the words
            themselves, unless the lexicon is written in them.
        lm_weight: the factor on the language model's natural logs.
        bonus: added for each word, or for each token under a model over tokens. It is 1 with a model, else 0.
        nbest: how many hypotheses to return; by default the whole beam.
        margin: prefixes that fall this many nats below the best are dropped.
        phones: write spaces between tokens. By default only where they mark no words and some have several letters.
    """

    def __init__(
        self,
        tokens: Sequence[str],
        beam_size: int = 16,
        lm: NgramLM | None = None,
        lexicon: Any = None,
        lm_weight: float = 0.5,
        bonus: float | None = None,
        nbest: int | None = None,
        margin: float = 40.0,
        phones: bool | None = None,
    ) -> None:
        if not 1 <= beam_size <= WIDEST or (nbest is not None and nbest < 1):
            raise ValueError(f"The beam and N-best sizes must be from 1 to {WIDEST:,}, not {beam_size} and {nbest}.")
        self.tokens, self.beam_size, self.nbest, self.margin = list(tokens), int(beam_size), nbest, margin
        self.lm_weight, self.bonus = lm_weight, float(lm is not None) if bonus is None else bonus
        self._lm, self._join = lm, joiner(tokens, phones)
        self._names = np.array(self.tokens, dtype=object)
        self._prepare(lm, None if lexicon is None else Lexicon.of(lexicon))

    def _prepare(self, lm: NgramLM | None, lexicon: Lexicon | None) -> None:
        tokens, marked = self.tokens, marks_words(self.tokens)
        over_tokens = lm is not None and vocabulary.is_over_tokens(lm, tokens)
        if lm is not None and not (over_tokens or marked or lexicon is not None):
            raise ValueError(
                f"{lm.name} is over words ({some(lm.vocabulary, 3)}), and these tokens need a lexicon to give words."
            )
        if over_tokens and lexicon is not None and not marked and lm is not None:  # Words may be named like phones.
            over_tokens = not {word.lower() for word in lm.vocabulary} <= {word.lower() for word in lexicon}
        word_lm = None if over_tokens else lm
        spell = vocabulary.case_of(tokens[1:] if marked or lexicon is None else lexicon)
        ids = (
            {}
            if lm is None
            else vocabulary.lm_words(lm, spell if word_lm or marked else vocabulary.case_of(tokens[1:]))
        )
        if marked:
            letters = [[ord(letter) for letter in spell_out([token])] for token in tokens]
            edges = [MUST if token in SEPARATORS or token.startswith(WORD_START) else NEVER for token in tokens]
            source = Lexicon(((w, (), 1.0) for w in ids), word_lm.name) if word_lm and lexicon is None else lexicon
            entries = [] if source is None else _spelled(source, tokens, spell)
        else:
            letters, edges = [[index] for index in range(len(tokens))], [MAY] * len(tokens)
            entries = [] if lexicon is None else vocabulary.pronounced(lexicon, tokens)
        if word_lm is not None and lexicon is not None:
            shared = len({word for word, _, _ in entries} & ids.keys())
            if shared <= len(lexicon) / 20:
                vocabulary.check_overlap(word_lm.name, shared, ids, f"are in {lexicon.name}")
        self._tree, entries = vocabulary.build_tree(entries, word_lm, ids)
        self._words = [word for word, _, _ in entries]
        model = lm or NgramLM.uniform([])
        unknown = vocabulary.unknown_score(word_lm) if word_lm else 0.0
        tracks_words = lexicon is not None or word_lm is not None or (marked and lm is None and self.bonus != 0)
        self._table, self._least_ahead = model.table, min(float(self._tree.ahead.min()), unknown)
        self._rules = Rules(
            edges=np.array(edges if tracks_words else [NEVER] * len(tokens), np.int32),
            first_letter=np.cumsum([0, *map(len, letters)]),
            letters=np.array([letter for spelling in letters for letter in spelling], np.int32),
            lm_words=np.array(
                [ids.get(token.replace(" ", "|"), model.unknown) for token in tokens]
                if over_tokens or (self.bonus and not tracks_words)
                else [],
                np.int32,
            ),
            tracks_words=tracks_words,
            closed=lexicon is not None,
            start_state=model.start_state,
            end=model.end,
            unknown=model.unknown,
            unknown_offset=unknown - LN10 * float(model.table.log_probs[model.unknown + 1]),
            unknown_ahead=unknown,
            letter_score=LETTER_SCORE if word_lm else 0.0,
        )

    def __call__(self, log_probs: Tensor, lengths: Tensor | Sequence[int] | None = None) -> list[list[Hypothesis]]:
        if not (0 <= self.lm_weight <= 100 and abs(self.bonus) <= 100):
            raise ValueError(f"lm_weight={self.lm_weight} must be from 0 to 100, and bonus={self.bonus} within ±100.")
        log_probs = torch.as_tensor(log_probs).detach()
        log_probs = log_probs.to(torch.promote_types(log_probs.dtype, torch.float32))
        counts = checked_lengths(log_probs, lengths, len(self.tokens))
        plain = not (self._lm or self._rules.tracks_words or self.bonus) and self.margin < 80 and len(self.tokens) > 1
        found = self._on_device(log_probs, counts) if plain and cuda.takes(log_probs) else None
        return found or self._on_host(log_probs, counts)

    def _on_device(self, log_probs: Tensor, counts: list[int]) -> list[list[Hypothesis]] | None:
        """No hypotheses where the CPU has to take over, which includes scores that it will refuse."""

        def run() -> list[list[Hypothesis]]:
            from asrkit.kernels.cuda import beam

            if self.beam_size > beam.WIDEST:
                return []
            lengths = torch.tensor(counts, device=log_probs.device)
            results = [x.numpy() for x in beam.beam_search(log_probs, lengths, self.beam_size, math.exp(-self.margin))]
            if not np.isfinite(results[0][:, 0]).all():
                return []
            return [
                self._distinct(self._open(p[:n], s) for s, n, p in zip(*row) if s > -np.inf) for row in zip(*results)
            ]

        def agrees(found: list[list[Hypothesis]]) -> bool:
            rows = slice(cuda.CHECKED_ROWS)
            return not found or all(
                got.text == best.text and math.isclose(got.score, best.score, rel_tol=1e-3, abs_tol=0.1)
                for (got, *_), (best, *_) in zip(found, self._on_host(log_probs[rows], counts[rows]))
            )

        return cuda.guarded("the beam search", self.beam_size, run, agrees)

    def _on_host(self, log_probs: Tensor, counts: list[int]) -> list[list[Hypothesis]]:
        rows = checked_scores(log_probs, counts, len(self.tokens))
        if max(map(len, rows), default=0) * self.beam_size > MOST_PREFIXES:
            raise ValueError(f"The frames times the beam of {self.beam_size} pass {MOST_PREFIXES:,}. Narrow the beam.")
        weight = float(self.lm_weight) if self._lm else 0.0
        slack = math.exp(min(200, max(self.bonus, 0) - weight * self._least_ahead))
        language = self._table, self._tree, self._rules, weight, float(self.bonus), slack

        def search(scores: np.ndarray) -> list[Hypothesis]:
            return self._distinct(self._ranked(*beam_search(scores, language, self.beam_size, math.exp(-self.margin))))

        return map_threads(search, rows, torch.get_num_threads())

    def _ranked(self, totals: np.ndarray, whole: np.ndarray, lengths: np.ndarray, paths: np.ndarray) -> Iterator[Any]:
        """If every prefix ends inside a word of a closed lexicon, that last part is cut off."""
        complete = whole.any()
        for i in np.argsort(-totals, kind="stable").tolist():
            ids, entries = paths[i, :, -1 - lengths[i] :]
            if not self._rules.closed:
                yield self._open(ids[:-1], totals[i])
            elif whole[i] or not complete:
                ends = np.flatnonzero(entries != NO_WORD)
                tokens = self._names[ids[: -1 if complete else ends.max(initial=0)]].tolist()
                text = " ".join([self._words[entry] for entry in entries[ends].tolist()])
                yield Hypothesis(text, tokens, float(totals[i]), word_sizes=np.diff(ends, prepend=0).tolist())

    def _open(self, ids: np.ndarray, score: float) -> Hypothesis:
        tokens = self._names[ids].tolist()
        return Hypothesis(self._join(tokens), tokens, float(score))

    def _distinct(self, ranked: Iterable[Hypothesis]) -> list[Hypothesis]:
        found: dict[str, Hypothesis] = {}
        for hypothesis in ranked:
            found.setdefault(hypothesis.text, hypothesis)
            if len(found) == self.nbest:
                break
        return list(found.values())


def _spelled(lexicon: Lexicon, tokens: Sequence[str], spell: Any) -> list[vocabulary.Entry]:
    """Entries for the words that letters or pieces can spell."""
    alphabet = set(spell_out(token for token in tokens[1:] if not (token.startswith("<") and token.endswith(">")))) - {
        " "
    }
    as_given = lexicon.phones <= {*tokens, *SEPARATORS}
    entries = {
        (spell(word), spelling): math.log(chance) if as_given else 0.0
        for word, said, chance in lexicon.entries()
        if alphabet.issuperset(spelling := (as_given and spell_out(said)) or spell(word))
    }
    usable = {word for word, _ in entries}
    vocabulary.check_overlap(lexicon.name, len(usable), lexicon, "can be spelled with its tokens")
    if lost := [word for word in lexicon if spell(word) not in usable]:
        log.info(f"{lexicon.name}: the model's tokens cannot spell {len(lost)} of its words: {some(lost)}")
    return [(word, list(map(ord, spelling)), prior) for (word, spelling), prior in entries.items()]
