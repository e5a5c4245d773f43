"""The HMM decoder: a Viterbi beam search that leaves a word lattice."""

import logging
import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from asrkit.decoding import vocabulary
from asrkit.decoding.greedy import checked_scores
from asrkit.decoding.lattice import NO_WORD, Lattice
from asrkit.frames import Clock
from asrkit.graphs import hmm
from asrkit.kernels.threads import map_threads
from asrkit.kernels.viterbi import PAUSE, Models, viterbi_search
from asrkit.records import Hypothesis, Span
from asrkit.text.lexicon import Lexicon
from asrkit.text.ngram import NgramLM

log = logging.getLogger(__name__)

WIDEST = 200
TOKENS_A_NAT = 400  # A beam of 16 keeps at most about 6,400 phone models alive.
LATTICE_SHARE = 0.6  # The lattice's beam over the search's.
RETRIES = (1, 2, 4)


class ViterbiSearch:
    """Maps (B, T, V) state log likelihoods and (B,) lengths to each utterance's hypotheses, with word times.

    Args:
        phones, tying, stay: the HMMs, as in `heads.HMM`.
        lexicon: its words that `lm` has can be recognised, and if those are most of it, its other words too.
            Without one, the phones are the words.
        scale: how many nats of these scores are worth about one of a language model.
        beam: in nats of the language model, so it is multiplied by `scale`, or by `lm_weight` if that is larger.
    """

    def __init__(
        self,
        phones: Sequence[str],
        tying: np.ndarray,
        stay: np.ndarray,
        clock: Clock,
        scale: float,
        lm: NgramLM,
        lexicon: Lexicon | None = None,
        lm_weight: float = 10.0,
        bonus: float = 0.0,
        beam: float = 16,
        nbest: int = 1,
    ) -> None:
        if not (0 < beam <= WIDEST and 0 <= lm_weight <= 100 and abs(bonus) <= 1000):
            raise ValueError(
                f"The beam must be from 1 to {WIDEST}, the weight from 0 to 100, and the bonus within ±1000."
            )
        self.lm, self.clock, self.lm_weight, self.bonus, self.beam, self.nbest = (
            lm,
            clock,
            lm_weight,
            bonus,
            beam,
            nbest,
        )
        self.scale, self._models = scale, _models(tying, stay.astype(float))
        pauses = lexicon is not None or hmm.SILENCE_NAME in phones
        if lexicon is None:
            lexicon = Lexicon(((p, [p], 1.0) for p in phones[1:] if p != hmm.SILENCE_NAME), "the model's phones")
        ids = vocabulary.lm_words(lm, vocabulary.case_of(lexicon))
        shared = Lexicon(((w, said, p) for w in ids if w in lexicon for said, p in lexicon[w].items()), lexicon.name)
        if len(shared) <= len(lexicon) / 20:
            vocabulary.check_overlap(lm.name, len(shared), ids, f"are in {lexicon.name}")
        shared = lexicon if 2 * len(shared) > len(lexicon) else shared
        entries = vocabulary.pronounced(shared, phones) + [("", [hmm.SILENCE], math.log(hmm.PAUSE))] * pauses
        self._tree, ranked = vocabulary.build_tree(entries, lm, ids)
        self._said = [[phones[phone] for phone in said] for _, said, _ in ranked]
        self.words = list(shared)
        numbers = {word: index for index, word in enumerate(self.words)}
        self._words = np.array([numbers.get(word, NO_WORD) for word, _, _ in ranked])
        self._tree.lm_words[self._words == NO_WORD] = PAUSE

    def __call__(self, scores: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
        return [self.hypotheses(lattice) for lattice in self.lattices(scores, lengths)]

    def lattices(self, scores: Tensor, lengths: Tensor) -> list[Lattice]:
        rows = checked_scores(scores, lengths, len(self._models.stay))
        return map_threads(self._lattice, rows, torch.get_num_threads())

    def _lattice(self, scores: np.ndarray) -> Lattice:
        weight, bonus = float(self.lm_weight), float(self.bonus)
        search = self.lm.table, self._tree, self._models, weight, bonus
        scores = scores if len(scores) else np.zeros((1, scores.shape[1]), scores.dtype)
        for factor in (retry * (1 + (self.nbest > 1)) for retry in RETRIES):  # A list needs more than the best paths.
            width, most = factor * self.beam * max(weight, self.scale), int(factor * self.beam * TOKENS_A_NAT) + 1
            nodes, arcs, finals = viterbi_search(scores, search, self.lm.start + 1, self.lm.end, width, most)
            if (reached := nodes["frame"][finals > -np.inf].max()) == len(scores):
                break
        else:
            lost = (len(scores) - reached) * self.clock.step
            log.warning(
                f"No path reached the end of an utterance, even with a beam {factor} times as wide: "
                f"its last {lost:.2f} s are not transcribed."
            )
        finals[nodes["frame"] != reached] = -np.inf
        sources, targets, entries = (arcs[name].astype(np.int64) for name in ("source", "target", "entry"))
        lattice = Lattice(
            nodes["frame"], finals, sources, targets, self._words[entries], entries, arcs["acoustic"], arcs["language"]
        )
        return lattice.pruned(weight, bonus, LATTICE_SHARE * width)

    def best_text(self, lattice: Lattice, lm_weight: float, bonus: float) -> str:
        _, arcs = next(lattice.paths(lm_weight, bonus))
        return " ".join(self.words[word] for word in lattice.words[arcs].tolist() if word != NO_WORD)

    def hypotheses(self, lattice: Lattice) -> list[Hypothesis]:
        ranked = []
        for score, path in islice(lattice.paths(self.lm_weight, self.bonus), self.nbest):
            arcs = [arc for arc in path if lattice.words[arc] != NO_WORD]
            starts, ends = (lattice.frames[nodes[arcs]].tolist() for nodes in (lattice.sources, lattice.targets))
            words = [
                Span(self.words[lattice.words[arc]], self.clock.seconds(start), self.clock.seconds(end), confidence)
                for arc, start, end, confidence in zip(
                    arcs, starts, ends, lattice.confidences(arcs, self.lm_weight, self.bonus)
                )
            ]
            said = [self._said[entry] for entry in lattice.entries[arcs].tolist()]
            text, tokens = " ".join(word.label for word in words), [phone for phones in said for phone in phones]
            ranked.append(Hypothesis(text, tokens, score, words, word_sizes=list(map(len, said))))
        return ranked


def _models(tying: np.ndarray, stay: np.ndarray) -> Models:
    phones, _, _, states = tying.shape
    if not 0 <= tying.min() <= tying.max() < len(stay):
        raise ValueError("The model's table of tied states is damaged.")
    tying = np.broadcast_to(tying, (phones, phones, phones, states))
    variants, choices = np.empty(tying.shape[:3], np.int32), np.full((phones, phones, phones + 1), -1, np.int32)
    numbers: dict[tuple[tuple[int, ...], bytes], int] = {}
    known: dict[bytes, tuple[int, int]] = {}
    for phone, left in np.ndindex(phones, phones):
        if (same := known.setdefault(tying[phone, left].tobytes(), (phone, left))) != (phone, left):
            variants[phone, left], choices[phone, left] = variants[same], choices[same]
            continue
        rows = tying[phone, left]
        for index, model in enumerate(dict.fromkeys(map(tuple, rows.tolist()))):
            serves = (rows == model).all(1)
            choices[phone, left, index] = numbers.setdefault((model, serves.tobytes()), len(numbers))
            variants[phone, left, serves] = choices[phone, left, index]
    outputs, serves = (
        np.array([model for model, _ in numbers], np.int32),
        np.array([list(mask) for _, mask in numbers], bool),
    )
    return Models(variants, choices, outputs, serves, np.log(stay), np.log1p(-stay), hmm.SILENCE)
