"""The HMM decoder: a Viterbi beam search that leaves a word lattice."""

import logging
import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from asrkit.decoding import vocabulary
from asrkit.decoding.constraints import WordScores, as_lm
from asrkit.decoding.lattice import NO_WORD, Lattice
from asrkit.decoding.shared import checked_scores, no_reading
from asrkit.frames import Clock
from asrkit.graphs import hmm
from asrkit.kernels.threads import map_threads
from asrkit.kernels.viterbi import PAUSE, Models, viterbi_search
from asrkit.records import Hypothesis, Span
from asrkit.text.automaton import Automaton
from asrkit.text.lexicon import Lexicon
from asrkit.text.ngram import NgramLM

log = logging.getLogger(__name__)

WIDEST = 200
TOKENS_A_NAT = 400  # A beam of 16 keeps at most about 6,400 phone models alive.
LATTICE_SHARE = 0.6  # The lattice's beam over the search's.
LIST_FACTOR = 1.15  # A list needs more than the best paths, so its beam is wider, and its lattice keeps all of it.
EXACT_LISTS = 40  # From this beam on, a list's search keeps every start of a word apart, at many times the cost.
RETRIES = (1, 2, 4, 16)
RESCORED = 100


class ViterbiSearch:
    """Maps (B, T, V) state log likelihoods and (B,) lengths to each utterance's hypotheses, with word times.

    Args:
        phones, tying, stay: the HMMs, as in `heads.HMM`.
        lexicon: see `vocabulary.recognisable`.
        scale: how many nats of these scores are worth about one of a language model.
        beam: in nats of the language model, so it is multiplied by `scale`, or by `lm_weight` if that is larger.
        automaton: the only sentences allowed, with their weights, in place of `lm`.
        rescoring: its scores replace the first model's for the best 100 readings, which are then ranked again.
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
        automaton: Automaton | None = None,
        rescoring: NgramLM | None = None,
    ) -> None:
        if not 0 < beam <= WIDEST:
            raise ValueError(f"The beam must be from 1 to {WIDEST}, not {beam}.")
        self.lm, self.is_constrained = as_lm(automaton) if automaton else lm, automaton is not None
        self.clock, self.lm_weight, self.bonus, self.beam, self.nbest = clock, lm_weight, bonus, beam, nbest
        self.scale, self._models = scale, _models(tying, stay.astype(float))
        shared, ids = vocabulary.recognisable(phones, self.lm, lexicon)
        entries = vocabulary.pronounced(shared, phones)
        entries += [("", [hmm.SILENCE], math.log(hmm.PAUSE))] * vocabulary.has_pauses(phones, lexicon)
        self._tree, ranked = vocabulary.build_tree(entries, self.lm, ids)
        self._said = [[phones[phone] for phone in said] for _, said, _ in ranked]
        self.words = list(shared)
        numbers = {word: index for index, word in enumerate(self.words)}
        self._words = np.array([numbers.get(word, NO_WORD) for word, _, _ in ranked])
        self._tree.lm_words[self._words == NO_WORD] = PAUSE
        self._rescoring = rescoring and WordScores(rescoring, self.words)

    def __call__(self, scores: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
        return [
            self.hypotheses(lattice) or [no_reading(int(length) * self.clock.step, self.beam)]
            for lattice, length in zip(self.lattices(scores, lengths), lengths)
        ]

    def lattices(self, scores: Tensor, lengths: Tensor) -> list[Lattice]:
        rows = checked_scores(scores, lengths, len(self._models.stay))
        return map_threads(self._lattice, rows, torch.get_num_threads())

    def _lattice(self, scores: np.ndarray) -> Lattice:
        weight, bonus, lists = float(self.lm_weight), float(self.bonus), self.nbest > 1 or bool(self._rescoring)
        search = self.lm.table, self._tree, self._models, weight, bonus, lists and self.beam >= EXACT_LISTS
        scores = scores if len(scores) else np.zeros((1, scores.shape[1]), scores.dtype)
        for factor in RETRIES:
            beam = factor * self.beam * (LIST_FACTOR if lists else 1)
            width, most = beam * max(weight, self.scale), int(min(beam, WIDEST) * TOKENS_A_NAT) + 1
            nodes, arcs, finals = viterbi_search(scores, search, self.lm.start_state, self.lm.end, width, most)
            reached = len(scores) if self.is_constrained else nodes["frame"][finals > -np.inf].max()
            finals[nodes["frame"] != reached] = -np.inf
            if reached == len(scores) and finals.max() > -np.inf:
                break
        if reached < len(scores):
            lost = (len(scores) - reached) * self.clock.step
            log.warning(
                f"No path reached the end of an utterance, even with a beam {factor} times as wide: "
                f"its last {lost:.2f} s are not transcribed."
            )
        sources, targets, entries = (arcs[name].astype(np.int64) for name in ("source", "target", "entry"))
        lattice = Lattice(
            nodes["frame"], finals, sources, targets, self._words[entries], entries, arcs["acoustic"], arcs["language"]
        )
        return lattice.pruned(weight, bonus, 2 * width if lists else LATTICE_SHARE * width)

    def best_text(self, lattice: Lattice, lm_weight: float, bonus: float) -> str:
        _, arcs = next(lattice.paths(lm_weight, bonus))
        return " ".join(self.words[word] for word in lattice.words[arcs].tolist() if word != NO_WORD)

    def hypotheses(self, lattice: Lattice) -> list[Hypothesis]:
        found, wanted = [], max(self.nbest, RESCORED) if self._rescoring else self.nbest
        for _, path in islice(lattice.paths(self.lm_weight, self.bonus), wanted):
            arcs = [arc for arc in path if lattice.words[arc] != NO_WORD]
            acoustic = float(lattice.acoustic[path].sum())
            language = float(lattice.language[path].sum() + lattice.finals[lattice.targets[path[-1]] if path else 0])
            language = self._rescoring.sentence(lattice.words[arcs].tolist()) if self._rescoring else language
            found.append((acoustic + self.lm_weight * language + self.bonus * len(arcs), acoustic, language, arcs))
        found = sorted(found, key=lambda reading: -round(reading[0], 6))[: self.nbest]
        used, ranked = list({arc for *_, arcs in found for arc in arcs}), []
        times = (
            self.clock.offset + self.clock.step * lattice.frames[x[used]] for x in (lattice.sources, lattice.targets)
        )
        rows = zip(
            lattice.words[used], *map(np.ndarray.tolist, times), lattice.confidences(used, self.lm_weight, self.bonus)
        )
        spans = {arc: Span(self.words[word], *rest) for arc, (word, *rest) in zip(used, rows)}
        for score, acoustic, language, arcs in found:
            words, said = [spans[arc] for arc in arcs], [self._said[entry] for entry in lattice.entries[arcs].tolist()]
            text, tokens = " ".join(word.label for word in words), [phone for phones in said for phone in phones]
            ranked.append(Hypothesis(text, tokens, score, words, [], list(map(len, said)), acoustic, language))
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
