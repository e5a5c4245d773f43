import math
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from helpers import labellings, peaked

from asrkit import Lexicon, NgramLM
from asrkit.decoding.building import build_search
from asrkit.decoding.search import CONNECTED, Settings
from asrkit.graphs import hmm
from asrkit.model import Model
from asrkit.text.grammar import read_grammar
from asrkit.text.language import Language
from asrkit.text.tokenizers import Tokenizer

PHONES = ["<unk>", "<sil>", "a", "b", "c"]
WORDS = {"x": ["a b", "c"], "y": ["a c b"], "z": ["b"]}
TEXT = ["x y z", "z z x", "y x", "x z z", "z x y"]
WEIGHT, BONUS = 1.5, 0.7


def model_with(name, **head):
    frontend = {"_target_": "asrkit.frontends.MFCC"}
    return Model({"frontend": frontend, "encoder": None, "head": {"_target_": f"asrkit.heads.{name}", **head}})


def hmm_model(states, stay=None):
    model = model_with("GMM", output_dim=5 * states, num_phones=5, states=states)
    model.head.tying.copy_(torch.from_numpy(hmm.monophones(5, states)))
    model.head.stay.copy_(0.2 + 0.6 * torch.rand(5 * states) if stay is None else stay)
    return model


def search(name, model, scores, lm=None, nbest=1, counts=None, words=WORDS, tokens=PHONES, beam=None, **text):
    language = Language(Tokenizer("phone", tokens), lexicon=Lexicon.of(words), lm=lm, **text)
    settings = Settings(name, beam or {"viterbi": 200, "astar": 10_000}.get(name, 0), WEIGHT, BONUS, True, counts)
    return build_search(settings, language, model, nbest)(scores[None], torch.tensor([len(scores)]))[0]


def row_score(row, scores, stay, join):
    """Over every way to give each of a row of states at least one frame."""
    totals = np.r_[0, np.full(len(scores), -np.inf)]
    for state in row:
        held = lambda b, e: scores[b:e, state].sum() + (e - b - 1) * math.log(stay[state]) + math.log1p(-stay[state])  # noqa: B023, E731
        totals = [join([-np.inf, *(totals[b] + held(b, e) for b in range(e))]) for e in range(len(totals))]
    return totals[-1]


def enumerated(model, scores, lm, join=max, most=4):
    """Every sentence with its score, best first, from every pronunciation, pause and alignment."""
    states, stay, found = model.head.tying.shape[3], model.head.stay.double().numpy(), []
    for words in (words for size in range(most + 1) for words in product(WORDS, repeat=size)):
        totals = [-np.inf]
        for said, pauses in product(product(*(WORDS[word] for word in words)), product((0, 1), repeat=len(words) + 1)):
            phones = " ".join(" <sil>" * pause + f" {part}" for pause, part in zip(pauses, [*said, ""])).split()
            if 0 < len(phones) * states <= len(scores):
                row = [PHONES.index(phone) * states + k for phone in phones for k in range(states)]
                totals.append(row_score(row, scores.numpy(), stay, join) + sum(pauses) * math.log(hmm.PAUSE))
        found.append((join(totals) + WEIGHT * math.log(10) * lm.score(words) + BONUS * len(words), " ".join(words)))
    return sorted((pair for pair in found if pair[0] > -np.inf), reverse=True)


def assert_same(found, expected):
    assert [h.score for h in found] == pytest.approx([score for score, _ in expected], abs=1e-4)
    assert [h.text for h in found] == [text for _, text in expected]


def of_sizes(ranked, counts):
    return [pair for pair in ranked if not counts or counts[0] <= len(pair[1].split()) <= counts[1]]


def check_connected(ranked, model, scores, lm, **options):
    for name, counts in product(CONNECTED, [None, (1, 1), (2, 2), (3, 4)]):
        found = search(name, model, scores, lm, counts=counts, **options)
        assert_same(found, of_sizes(ranked, counts)[:1])
        times = [time for word in found[0].words for time in (word.start, word.end)]
        assert times == sorted(times) and len(times) == 2 * len(found[0].text.split())
    each_length = sorted((of_sizes(ranked, (n, n))[0] for n in (1, 2, 3)), reverse=True)
    for name in ("two_level", "level_building"):
        assert_same(search(name, model, scores, lm, 3, (1, 3), **options), each_length)


@pytest.mark.parametrize("seed", range(4))
def test_connected_searches_on_hmms_equal_enumeration(seed):
    torch.manual_seed(seed)
    model, scores, lm = hmm_model(2), 3 * torch.randn(9, 10).double(), NgramLM.estimate(TEXT, 1)
    check_connected(enumerated(model, scores, lm), model, scores, lm)


def warps(size, frames):
    """Every path through a template that advances by 0, 1 or 2, and never by 0 twice running."""
    steps = (s for s in product(range(3), repeat=frames - 1) if sum(s) == size - 1 and (0, 0) not in pairwise(s))
    return [np.cumsum([0, *s]) for s in steps]


@pytest.mark.parametrize("seed", range(4))
def test_connected_searches_on_templates_equal_enumeration(seed):
    torch.manual_seed(seed)
    model, lm = model_with("Templates", tokens=[0, 1, 1, 2], lengths=[1, 3, 2, 4]), NgramLM.estimate(["x y y"], 1)
    scores, best = -3 * torch.rand(8, 10).double(), {}

    def extend(words, t, total):
        if t == len(scores):
            total += WEIGHT * math.log(10) * lm.score(words) + BONUS * len(words)
            best[" ".join(words)] = max(total, best.get(" ".join(words), -np.inf))
            return
        extend(words, t + 1, total + scores[t, 0].item())
        for (word, first, size), end in product([("x", 1, 3), ("x", 4, 2), ("y", 6, 4)], range(t + 1, len(scores) + 1)):
            if paths := warps(size, end - t):
                extend([*words, word], end, total + max(scores[range(t, end), first + p].sum().item() for p in paths))

    extend([], 0, 0.0)
    ranked = sorted(((score, text) for text, score in best.items()), reverse=True)
    check_connected(ranked, model, scores, lm, words={"x": ["x"], "y": ["y"]}, tokens=["<blank>", "x", "y"])


@pytest.mark.parametrize(("seed", "order"), [(0, 1), (1, 2), (2, 3), (3, 2)])
def test_nbest_and_astar_equal_enumeration(seed, order):
    torch.manual_seed(seed)
    model, scores, lm = hmm_model(2), 2 * torch.randn(9, 10).double(), NgramLM.estimate(TEXT, order)
    scores[:, 2:4] -= 8  # The Viterbi search also allows a pause after a pause.
    for name, join in (("viterbi", max), ("astar", np.logaddexp.reduce)):
        ranked = enumerated(model, scores, lm, join)
        assert_same(found := search(name, model, scores, lm, 8), ranked[:8])
        assert_same(search(name, model, scores, lm, 3, (2, 3)), of_sizes(ranked, (2, 3))[:3])
        for h in found:
            assert h.language == pytest.approx(math.log(10) * lm.score(h.text), abs=1e-4) and h.note is None
            assert h.score == pytest.approx(h.acoustic + WEIGHT * h.language + BONUS * len(h.words))


def test_astar_finds_the_word_whose_mass_is_split_over_pronunciations():
    scores, words = torch.tensor([[1e-9, 1e-9, 0.3, 0.3, 0.4]]).log(), {"split": ["a", "b"], "whole": ["c"]}
    found = [search(name, hmm_model(1, 0.5 * torch.ones(5)), scores, words=words)[0] for name in ("viterbi", "astar")]
    assert [h.text for h in found] == ["whole", "split"]
    assert [math.exp(h.acoustic) for h in found] == pytest.approx([0.4 * 0.5, 0.6 * 0.5])


def test_a_trigram_changes_the_answer_that_a_bigram_gives():
    words, text = {"i": ["a"], "we": ["c"], "go": ["b"], "to": ["a"], "two": ["a"]}, ["i go to"] * 3 + ["we go two"] * 6
    scores = torch.full((3, 5), -30.0).index_put_((torch.arange(3), torch.tensor([2, 3, 2])), torch.tensor(0.0))
    bigram, trigram = (NgramLM.estimate(text, order) for order in (2, 3))
    for name in ("viterbi", "astar"):
        assert search(name, hmm_model(1), scores, bigram, words=words)[0].text == "i go two"
        assert search(name, hmm_model(1), scores, trigram, words=words)[0].text == "i go to"
    assert search("viterbi", hmm_model(1), scores, bigram, words=words, rescoring=trigram)[0].text == "i go to"


def test_astar_says_when_its_bound_cost_it_exactness():
    found = search("astar", hmm_model(1), torch.zeros(12, 5), NgramLM.estimate(TEXT, 3), beam=1)[0]
    assert "dropped readings that may be better" in found.note


@pytest.mark.parametrize("name", ["viterbi", "astar", *CONNECTED])
def test_every_search_follows_a_grammar_and_its_weights(name, tmp_path):
    (path := tmp_path / "g.gram").write_text("public <s> = /3/ x [z] | /1/ z y;")
    model, scores, flat = hmm_model(2), 2 * torch.randn(9, 10).double(), NgramLM.uniform(WORDS)
    scores[:, 2:4] -= 8
    chances, join = {"x": 3 / 8, "x z": 3 / 8, "z y": 1 / 4}, np.logaddexp.reduce if name == "astar" else max
    ranked = [
        (score + WEIGHT * (math.log(chances[text]) - math.log(10) * flat.score(text)), text)
        for score, text in enumerated(model, scores, flat, join, 2)
        if text in chances
    ]
    assert_same(search(name, model, scores, grammar=read_grammar(path)), [max(ranked)])
    assert_same(search(name, model, scores, grammar=read_grammar(path), counts=(2, 2)), [max(of_sizes(ranked, (2, 2)))])
    (short,) = search(name, model, scores[:3], counts=(2, 2))
    assert short.text == "" and "0.03 s of audio is too short" in short.note


@pytest.mark.parametrize("name", CONNECTED)
def test_a_grammar_binds_a_ctc_model(name, tmp_path):
    (path := tmp_path / "g.gram").write_text("public <s> = (aa | ab) [b];")
    tokens = ["<blank>", "|", "a", "b"]
    language = Language(Tokenizer("char", tokens), grammar=read_grammar(path))
    decode = build_search(Settings(name, 0, closed=True), language, model_with("CTC", output_dim=4))
    for spelled, text in [("aa|b", "aa b"), ("ab", "ab"), ("ab|", "ab"), ("bab|b", "ab b")]:
        scores = peaked(tokens, spelled)
        assert decode(scores, torch.tensor([scores.shape[1]]))[0][0].text == text
    scores = torch.randn(1, 6, 4).log_softmax(-1)
    (found,) = decode(scores, torch.tensor([6]))[0]
    assert tuple(map(tokens.index, found.tokens[:-1])) in labellings(scores[0])
