import unicodedata

import pytest

from asrkit import Lexicon
from asrkit.text.normalize import TextNormalizer
from asrkit.text.phones import TIMIT_61, fold_timit
from asrkit.text.tokenizers import Tokenizer, spell_out

TEXTS = ["नमस्ते दुनिया क्षत्रिय", "café naïve bɛ̃", "今天天气很好ＡＢ", "it's ½ ﬁne"]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("“Don’t,” she said—twice.", "don't she said twice"),
        ("well-known 3.5% of 'the' dogs' bowls", "well known 3.5% of the dogs' bowls"),
        ("bɛ̃.", "bɛ̃"),
        (unicodedata.normalize("NFD", "Café"), "café"),
    ],
)
def test_normalisation(text, expected):
    assert TextNormalizer()(text) == expected == TextNormalizer()(expected)


@pytest.mark.parametrize("kind", ["char", "unigram", "bpe"])
def test_any_script_round_trips(kind):
    tokenizer = Tokenizer.from_state(Tokenizer.train(kind, list(map(TextNormalizer(), TEXTS)), 60).state())
    for text in TEXTS:
        ids = tokenizer.encode(TextNormalizer()(unicodedata.normalize("NFD", text)))
        assert 0 not in ids and spell_out(tokenizer.tokens[k] for k in ids) == text.lower()
    with pytest.raises(ValueError, match="no token for"):
        tokenizer.encode("ж")


def test_timits_sets_have_their_sizes():
    assert [len(set(fold_timit(TIMIT_61, size))) for size in (61, 48, 39)] == [61, 48, 39]


def test_timits_folding_is_kaldis(samples):
    for line in (samples / "timit" / "phones.60-48-39.map").read_text().splitlines():
        label, *folded = line.split()
        assert fold_timit([label], 48) + fold_timit([label], 39) == folded


def test_the_three_forms_of_lexicon(tmp_path):
    lines = ";;; comment\nREAD  R IY1 D\nREAD(2)  R EH1 D\nthe 0.5 dh ax\nthe\t0.99\t0.1\t1.2\t0.9\tð i\n"
    (tmp_path / "a.dic").write_text("\ufeff" + lines.replace("\n", "\r\n"))
    assert dict(Lexicon.read(tmp_path / "a.dic")) == {
        "READ": {("R", "IY1", "D"): 1, ("R", "EH1", "D"): 1},
        "the": {("dh", "ax"): 0.5, ("ð", "i"): 0.99},
    }


@pytest.mark.parametrize(
    "line, cause", [("b", "has no phones"), ("b 1.5 x", "probability"), ("b 0.5 0.2 x", "one or four")]
)
def test_a_bad_lexicon_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.dic").write_text(f"a x\n\n{line}\n")
    with pytest.raises(ValueError, match=f"a.dic, line 3: .*{cause}"):
        Lexicon.read(tmp_path / "a.dic")


def test_other_toolkits_lexicons(samples):
    folder = samples / "formats" / "lexicon"
    turtle = Lexicon.read(folder / "turtle.dic")
    assert len(turtle) == 89 and ("T", "UW") in turtle["to"]
    assert Lexicon.read(folder / "test_mixed_format_dictionary.txt")["i’m"][("ay", "m", "ih")] == 0.01
    assert len(Lexicon.read(folder / "english_us_mfa_reduced.dict")["yknow"]) == 2


def test_cmudict_is_the_english_default():
    assert ("HH", "AH", "L", "OW") in Lexicon.of("cmudict")["hello"]
