"""Beam search on one thread against fast-ctc-decode, flashlight-text and pyctcdecode, on wav2vec2-base-960h's outputs.

usage: beam.py CORPUS TEXT

Every decoder is tried at several settings on the odd utterances. The fastest setting that is as accurate as asrkit's
there, or else its most accurate, is then timed on the even ones.
"""

import logging
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import fast_ctc_decode
import numpy as np
import pyctcdecode
import torch
from common import Cost, header, measure, ratio, row
from flashlight.lib.text import decoder as fl
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

import asrkit
from asrkit.data.batching import pad
from asrkit.data.corpora import read_utterances
from asrkit.files import read_lines
from asrkit.scoring.errors import Scorer
from asrkit.text.tokenizers import spell_out


class Batch(NamedTuple):
    """The same scores as the peers take them and as asrkit does."""

    texts: list[str]
    rows: list[np.ndarray]
    padded: torch.Tensor
    lengths: torch.Tensor


Decode = Callable[[Batch], list[str]]
Settings = Iterator[tuple[str, Decode]]
WEIGHTS = [(0.3, 0.0), (0.5, 0.0), (0.5, 1.5), (0.8, 1.5)]  # On natural logs, and the bonus for a word.
MARGINS = (3, 4.5, 6, 10, 16)


def ours(tokens: list[str], arpa: str | None) -> Settings:
    search = asrkit.BeamSearch(tokens, 16, arpa and asrkit.NgramLM.from_arpa(arpa), nbest=1)

    def decode(weight: float, bonus: float, margin: float, batch: Batch) -> list[str]:
        search.lm_weight, search.bonus, search.margin = weight, bonus, margin
        return [best.text for (best,) in search(batch.padded, batch.lengths)]

    for (weight, bonus), margin in product(WEIGHTS if arpa else [(0, 0)], MARGINS):
        yield (
            f"weight {weight}, bonus {bonus}, " * bool(arpa) + f"margin {margin}",
            partial(decode, weight, bonus, margin),
        )


def fast_ctc(tokens: list[str], arpa: None) -> Settings:
    def decode(cut: float, x: np.ndarray) -> str:
        return spell_out(fast_ctc_decode.beam_search(np.exp(x), tokens, 16, cut)[0])

    return ((f"cut {cut}", each(partial(decode, cut))) for cut in (1e-4, 1e-3, 1e-2, 0.03))


def pyctc(tokens: list[str], arpa: str | None) -> Settings:
    decoder = pyctcdecode.build_ctcdecoder(["", *(token.replace("|", " ") for token in tokens[1:])], arpa)

    def decode(weight: float, bonus: float, margin: float, x: np.ndarray) -> str:
        decoder.reset_params(alpha=float(weight), beta=float(bonus))
        return decoder.decode(x, 16, -margin, -5)

    for (weight, bonus), margin in product(WEIGHTS if arpa else [(0, 0)], MARGINS[:3]):
        yield (
            f"weight {weight}, bonus {bonus}, " * bool(arpa) + f"margin {margin}",
            each(partial(decode, weight, bonus, margin)),
        )


def flashlight(tokens: list[str], arpa: str | None) -> Settings:
    gap, ctc = tokens.index("|"), fl.CriterionType.CTC
    if not arpa:
        for most, margin in product((2, 4), MARGINS):
            free = fl.LexiconFreeDecoder(
                fl.LexiconFreeDecoderOptions(16, most, margin, 0, 0, True, ctc), fl.ZeroLM(), gap, 0, []
            )
            yield f"{most} tokens, margin {margin}", each(partial(_free, free, tokens))
        return
    words = [*(word for word in asrkit.NgramLM.from_arpa(arpa).vocabulary if {*word} <= {*tokens}), "<unk>"]
    lm, trie = KenLM(arpa, Dictionary(words)), fl.Trie(len(tokens), gap)
    for index, word in enumerate(words[:-1]):
        trie.insert([*map(tokens.index, word), gap], index, lm.score(lm.start(False), index)[1])
    trie.smear(fl.SmearingMode.MAX)
    for (weight, bonus), most, margin in product(WEIGHTS, (2, 4, 10), MARGINS[1:]):
        options = fl.LexiconDecoderOptions(16, most, margin, weight * math.log(10), bonus, -math.inf, 0, False, ctc)
        decoder = fl.LexiconDecoder(options, trie, lm, gap, 0, len(words) - 1, [], False)
        yield f"weight {weight}, bonus {bonus}, {most} tokens, margin {margin}", each(partial(_closed, decoder, words))


def _free(decoder: fl.LexiconFreeDecoder, tokens: list[str], x: np.ndarray) -> str:
    path = np.array(decoder.decode(x.ctypes.data, *x.shape)[0].tokens)
    return spell_out(tokens[k] for k in path[(np.diff(path, prepend=0) != 0) & (path > 0)].tolist())


def _closed(decoder: fl.LexiconDecoder, words: list[str], x: np.ndarray) -> str:
    return " ".join(words[k] for best in decoder.decode(x.ctypes.data, *x.shape)[:1] for k in best.words if k >= 0)


def each(decode: Callable[[np.ndarray], str]) -> Decode:
    return lambda batch: list(map(decode, batch.rows))


def batch(pairs: list[tuple[str, np.ndarray]]) -> Batch:
    rows = [x for _, x in pairs]
    return Batch([text for text, _ in pairs], rows, *pad(list(map(torch.from_numpy, rows))))


def trial(decode: Decode, batch: Batch, seconds: float) -> tuple[float, Cost]:
    cost = measure(partial(decode, batch), seconds)
    return Scorer().record(zip(batch.texts, cost.result))["error_rate"], cost


def compare(title: str, contenders: dict[str, Settings], pairs: list[tuple[str, np.ndarray]]) -> None:
    header(title, "Setting", "WER", "Cost", "Times asrkit's")
    goal, first, (even, odd) = None, None, (batch(pairs[start::2]) for start in (0, 1))
    for name, settings in contenders.items():
        tried = [(*trial(decode, odd, 0.03), label, decode) for label, decode in settings]
        goal = min(rate for rate, *_ in tried) if goal is None else goal
        *_, label, decode = min(tried, key=lambda entry: (max(entry[0], goal), entry[1].seconds))
        rate, cost = trial(decode, even, 1)
        first = first or cost
        row(name, label, f"{rate:.2f}%", cost, ratio(first, cost))


def main(corpus: str, text: str) -> None:
    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    model, utterances = asrkit.load("facebook/wav2vec2-base-960h", "cpu", "32"), read_utterances(corpus)
    found = {i: x[:n].numpy().copy() for b in model.scored(utterances, {}) for i, x, n in zip(*b[:3])}
    tokens, pairs = model.language.tokenizer.tokens, [(u.text, found[i]) for i, u in enumerate(utterances)]
    print(f"{len(pairs[::2])} timed utterances, {sum(len(x) for _, x in pairs[::2]):,} frames")
    torch.set_num_threads(1)
    makers = {"asrkit": ours, "flashlight-text": flashlight, "pyctcdecode": pyctc}
    compare(
        "No language model",
        {name: make(tokens, None) for name, make in (makers | {"fast-ctc-decode": fast_ctc}).items()},
        pairs,
    )
    with tempfile.TemporaryDirectory() as folder:
        asrkit.NgramLM.estimate((line.upper() for _, line in read_lines(text)), 4).to_arpa(
            arpa := Path(folder, "4.arpa")
        )
        compare("Word 4-gram", {name: make(tokens, str(arpa)) for name, make in makers.items()}, pairs)


if __name__ == "__main__":
    main(*sys.argv[1:])
