"""Fitting a lexicon and a language model to a model's tokens, as the tree that the searches follow."""

import logging
import math
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from asrkit.files import some
from asrkit.graphs.hmm import SILENCE_NAME
from asrkit.kernels.beam import LN10, Tree
from asrkit.text.lexicon import STORED_LEXICON, Lexicon
from asrkit.text.ngram import STORED, NgramLM
from asrkit.text.normalize import is_unspaced
from asrkit.text.tokenizers import marks_words

log = logging.getLogger(__name__)

UNKNOWN_PENALTY = -5.0  # A word outside the language model scores this many nats below its rarest word.
Entry = tuple[str, Sequence[int], float]


def case_of(words: Iterable[str]) -> Callable[[str], str]:
    """A function that writes a word as these are written: in NFC, and in their case if they have just one."""
    letters = "".join(word for word in words if not word.startswith(("<", "[")))
    change = str.lower if letters.islower() else str.upper if letters.isupper() else str
    return lambda word: unicodedata.normalize("NFC", change(word.replace("’", "'")))


def is_over_tokens(lm: NgramLM, tokens: Sequence[str]) -> bool:
    """Whether a language model predicts tokens rather than words."""
    known, words = {token.lower().replace(" ", "|") for token in tokens[1:]}, lm.vocabulary
    if len(words) > 3 * len(known) or sum(word.lower() in known for word in words) <= len(words) / 2:
        return False
    return marks_words(words) or not marks_words(tokens) or is_unspaced("".join(words))


def lm_words(lm: NgramLM, spell: Callable[[str], str]) -> dict[str, int]:
    """The model's words as `spell` writes them. Of those that become one, the likeliest stands for all."""
    ids = np.argsort(lm.table.log_probs[1 : len(lm.words) + 1], kind="stable").tolist()
    spelled = {spell(lm.words[index]): index for index in ids if index not in (lm.start, lm.end, lm.unknown)}
    if lm.name != STORED and 2 * sum(word != lm.words[index] for word, index in spelled.items()) > len(spelled):
        log.info(f"{lm.name}: its letter case is changed to match the model's.")
    return spelled


def check_overlap(name: str, usable: int, words: Collection[str], cause: str) -> None:
    """Refuse to run a search in which nearly every word would be unknown."""
    if usable <= len(words) / 20 or not usable:
        raise ValueError(
            f"{name} does not fit the model: only {usable} of its {len(words)} words ({some(words, 3)}) {cause}."
        )


def unknown_score(lm: NgramLM) -> float:
    """The unigram score in nats of one word that the model lacks. `<unk>` stands for all of them, or is absent."""
    scores = np.delete(lm.table.log_probs[1 : len(lm.words) + 1], [lm.start, lm.unknown])
    return LN10 * float(scores[scores > -50].min(initial=0)) + UNKNOWN_PENALTY


def has_pauses(phones: Sequence[str], lexicon: Lexicon | None) -> bool:
    """Whether an HMM's silence may come between words. Where the labels mark it, it is a phone to be recognised."""
    return lexicon is not None or SILENCE_NAME in phones


def phone_lexicon(phones: Sequence[str]) -> Lexicon:
    return Lexicon(((phone, [phone], 1.0) for phone in phones[1:] if phone != SILENCE_NAME), "the model's phones")


def recognisable(phones: Sequence[str], lm: NgramLM, lexicon: Lexicon | None) -> tuple[Lexicon, dict[str, int]]:
    """The lexicon's words that `lm` has, and if those are most of it its other words too; and `lm_words` for them.

    Without a lexicon, the phones are the words.
    """
    lexicon = phone_lexicon(phones) if lexicon is None else lexicon
    ids = lm_words(lm, case_of(lexicon))
    shared = Lexicon(((w, said, p) for w in ids if w in lexicon for said, p in lexicon[w].items()), lexicon.name)
    if len(shared) <= len(lexicon) / 20:
        check_overlap(lm.name, len(shared), ids, f"are in {lexicon.name}")
    if 2 * len(shared) > len(lexicon):
        return lexicon, ids
    if lexicon.name not in (STORED_LEXICON, "CMUdict"):
        log.info(f"{lexicon.name}: only the {len(shared):,} of its words that {lm.name} has can be recognised.")
    return shared, ids


def pronounced(lexicon: Lexicon, phones: Sequence[str]) -> list[Entry]:
    """The lexicon's entries, with their phones as indices of `phones`."""
    ids = {phone: index for index, phone in enumerate(phones)}
    return [(word, [ids[p] for p in said], math.log(chance)) for word, said, chance in lexicon.in_phones(ids).entries()]


def build_tree(entries: Sequence[Entry], lm: NgramLM | None, ids: dict[str, int]) -> tuple[Tree, list[Entry]]:
    """The tree of `(word, letters, log prior)` entries, and the entries in its order.

    Args:
        lm, ids: a model over words if there is one, and the result of `lm_words` for it.
    """
    spellings = ["".join(map(chr, letters)) for _, letters, _ in entries]
    prefixes = sorted({spelling[:end] for spelling in spellings for end in range(len(spelling) + 1)} | {""})
    prefixes.sort(key=len)
    nodes = {prefix: node for node, prefix in enumerate(prefixes)}
    parents = np.array([nodes[prefix[:-1]] for prefix in prefixes])
    ends = np.array([nodes[spelling] for spelling in spellings], np.int64)
    ranked = np.argsort(ends, kind="stable")
    entries, ends = [entries[index] for index in ranked], ends[ranked]
    words = [word for word, _, _ in entries]
    known, offsets, ahead = np.zeros(len(words), np.int32), np.zeros(len(words)), np.zeros(len(nodes))
    if lm is not None:
        known[:] = [ids.get(word, lm.unknown) for word in words]
        unigrams = LN10 * lm.table.log_probs[known + 1].astype(float)
        offsets = np.where(known == lm.unknown, unknown_score(lm) - unigrams, 0)
        ahead[1:] = unknown_score(lm)
        np.maximum.at(ahead, ends, unigrams + offsets)
        depths = np.array(list(map(len, prefixes)))
        for depth in range(depths[-1], 1, -1):
            np.maximum.at(ahead, parents[depths == depth], ahead[depths == depth])
    every = np.arange(len(nodes) + 1)
    first, first_entry = (1 + np.searchsorted(parents[1:], every)), np.searchsorted(ends, every)
    letters = np.array([ord(prefix[-1]) if prefix else 0 for prefix in prefixes], np.int32)
    priors = np.array([prior for _, _, prior in entries], float)
    return Tree(first.astype(np.int32), letters, ahead, first_entry.astype(np.int32), known, offsets, priors), entries
