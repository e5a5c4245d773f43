import math
from itertools import product

import numpy as np
import pytest
import torch

from asrkit import Lexicon, NgramLM
from asrkit.decoding.viterbi import ViterbiSearch
from asrkit.frames import Clock
from asrkit.graphs import hmm
from asrkit.graphs.sweeps import best_path

PHONES = ["<unk>", "<sil>", "a", "b", "c"]
WORDS = {"x": ["a b", "c"], "y": ["a b c"], "z": ["b"]}
LM = NgramLM.estimate(["x y z", "z z x", "y x", "x z z", "z x y"], 3)


def sentence_score(words, scores, tying, stay):
    """Through the training graph, with the decoder's rule that a pause costs and its absence does not."""
    network, pause = hmm.Network(), [([hmm.SILENCE], hmm.PAUSE), ([], 1.0)]
    for word in words:
        network.choose(pause)
        network.choose([([PHONES.index(p) for p in said.split()], 1.0) for said in WORDS[word]])
    network.choose(pause if words else pause[:1])
    graph = hmm.with_transitions(hmm.expand(network, tying), torch.from_numpy(stay))
    return (
        best_path(graph, scores, torch.tensor([scores.shape[1]]))[0].item()
        + 2 * math.log(10) * LM.score(words)
        + len(words)
    )


@pytest.mark.parametrize("seed", range(5))
def test_cross_word_triphones_under_a_trigram_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    tying = (rng.integers(3, size=(5, 5, 5, 2)) + 3 * np.arange(10).reshape(5, 1, 1, 2)).astype(np.int16)
    tying[:2] = tying[:2, :1, :1]
    stay, scores = rng.uniform(0.3, 0.7, 30), torch.from_numpy(4 * rng.normal(size=(1, 9, 30)))
    scores[..., 6:12] -= 3  # Enumeration has no pause after a pause.
    sentences = [words for size in range(5) for words in product(WORDS, repeat=size)]
    totals = sorted(
        ((sentence_score(words, scores, tying, stay), " ".join(words)) for words in sentences), reverse=True
    )
    search = ViterbiSearch(PHONES, tying, stay, Clock(0.01), 1, LM, Lexicon.of(WORDS), 2, 1, 100, nbest=3)
    found = search(scores, torch.tensor([9]))[0]
    assert [h.text for h in found] == [text for _, text in totals[:3]]
    assert [h.score for h in found] == pytest.approx([score for score, _ in totals[:3]], abs=1e-4)
    assert all(0 <= w.start < w.end <= 0.0901 and 0 < w.confidence <= 1 for w in found[0].words)


def monophone_search(lexicon, beam=16):
    return ViterbiSearch(
        PHONES, hmm.monophones(5, 3), np.full(15, 0.5), Clock(0.01), 1, LM, Lexicon.of(lexicon), beam=beam
    )


def test_audio_shorter_than_any_word_is_reported(caplog):
    assert monophone_search(WORDS)(torch.zeros(1, 2, 15), torch.tensor([2]))[0][0].text == ""
    assert "No path reached the end" in caplog.text


def test_a_lexicon_in_other_phones_is_refused_with_them():
    with pytest.raises(ValueError, match="lacks the phones q, r"):
        monophone_search({"x": ["q"], "y": ["r a"], "z": ["q"]})
