import math

import pytest
import torch
from helpers import labellings, peaked

from asrkit import BeamSearch, NgramLM
from asrkit.decoding.greedy import GreedySearch
from asrkit.decoding.prefix import PrefixSearch

TOKENS = ["_", "|", "a", "b"]
LETTERS = ["_", "|", *"acdehmostu"]


def words_of(labels, tokens=TOKENS):
    return "".join(tokens[k] for k in labels).replace("|", " ").split()


@pytest.mark.parametrize("seed", range(6))
def test_prefix_search_and_a_wide_beam_find_the_likeliest_labelling(seed):
    scores = torch.randn(6, 4, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)
    ranked = sorted(labellings(scores).items(), key=lambda item: -item[1])
    tokens = ["_", "x", "y", "z"]
    for found in (PrefixSearch(tokens)(scores[None])[0], BeamSearch(tokens, 2000, nbest=10)(scores[None])[0]):
        assert [h.tokens for h in found] == [[tokens[k] for k in labels] for labels, _ in ranked[: len(found)]]
        assert [h.score for h in found] == pytest.approx([score for _, score in ranked[: len(found)]], abs=1e-4)


def test_summing_paths_beats_the_best_path():
    scores = torch.tensor([[[0.6, 0.4], [0.6, 0.4]]]).log()
    assert GreedySearch("_a")(scores, torch.tensor([2]))[0][0].text == ""
    assert PrefixSearch("_a")(scores)[0][0].text == BeamSearch("_a")(scores)[0][0].text == "a"


def test_prefix_search_cuts_at_sure_blanks_and_falls_back_when_it_must():
    search = PrefixSearch(LETTERS, max_expansions=20)
    assert search(peaked(LETTERS, "the|cat|sat", 15))[0][0].text == "the cat sat" and not search.fallbacks
    assert search(torch.randn(1, 40, len(LETTERS)).log_softmax(-1))[0][0].text and search.fallbacks == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", ["word", "token"])
def test_a_wide_beam_with_a_language_model_equals_enumeration(seed, unit):
    scores = torch.randn(6, 4, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)
    text, words = ["a ab", "ab b a", "ba a", "b b ab"], {"a", "b", "ab", "ba"}
    lm = NgramLM.estimate(text if unit == "word" else [list(line.replace(" ", "|")) for line in text], 3)
    totals = {}
    for labels, score in labellings(scores).items():
        said = words_of(labels) if unit == "word" else [TOKENS[k] for k in labels]
        if unit == "token" or words >= set(said):
            totals[labels] = score + 0.7 * math.log(10) * lm.score(said) + 0.9 * len(said)
    best = BeamSearch(TOKENS, 3000, lm, words if unit == "word" else None, 0.7, 0.9)(scores[None])[0][0]
    assert best.score == pytest.approx(max(totals.values()), abs=1e-4)
    assert best.text.split() == words_of(max(totals, key=totals.get))


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_word_model_mends_a_doubtful_letter_but_lets_a_clear_new_word_stand(case):
    search = BeamSearch(LETTERS, lm=NgramLM.estimate(map(case, ["the cat sat", "the cat came"]), 2))
    doubtful = (peaked(LETTERS, "the|cut").exp() * 0.6 + peaked(LETTERS, "the|cat").exp() * 0.4).log()
    assert BeamSearch(LETTERS)(doubtful)[0][0].text == "the cut" and search(doubtful)[0][0].text == "the cat"
    assert search(peaked(LETTERS, "the|mouse", 12))[0][0].text == "the mouse"
    assert search(peaked(LETTERS, ["_"] * 30))[0][0].text == ""


def test_phones_and_a_lexicon_give_words_and_the_model_picks_the_homophone():
    phones, lexicon = ["_", "t", "uw", "g", "ow"], {"two": ["t uw"], "to": ["t uw"], "go": ["g ow"]}
    search = BeamSearch(phones, lm=NgramLM.estimate(["to go", "go two"] * 3, 2), lexicon=lexicon)
    assert search(peaked(phones, "t uw g ow t uw".split()))[0][0].text == "to go two"


def test_pieces_make_words():
    pieces = ["_", "▁th", "e", "▁c", "at", "▁"]
    search = BeamSearch(pieces, lm=NgramLM.estimate(["the cat"], 2))
    assert search(peaked(pieces, ["▁th", "e", "▁c", "at"]))[0][0].text == "the cat"


def test_a_model_in_another_script_is_refused():
    with pytest.raises(ValueError, match="does not fit the model: only 0 of its 3 words"):
        BeamSearch(LETTERS, lm=NgramLM.estimate(["один два три"], 2))


def test_padding_does_not_matter():
    scores = torch.randn(2, 30, 4).log_softmax(-1)
    scores[1, 9:] = torch.nan
    for search in (GreedySearch(TOKENS), BeamSearch(TOKENS), PrefixSearch(TOKENS)):
        assert search(scores, torch.tensor([30, 9]))[1] == search(scores[1:, :9], torch.tensor([9]))[0]
