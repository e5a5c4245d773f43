import math
import random
import re
from itertools import product

import pytest

from asrkit.text.grammar import read_grammar


def chance(automaton, words):
    state, total = 0, 0.0
    arcs = zip(automaton.sources, automaton.labels, automaton.targets, automaton.weights)
    table = {(source, automaton.words[label]): (target, weight) for source, label, target, weight in arcs}
    for word in words:
        if (state, word) not in table:
            return 0.0
        state, weight = table[state, word]
        total += weight
    return math.exp(total + automaton.finals[state])


def compiled(tmp_path, text):
    (path := tmp_path / "g.gram").write_text(text)
    return read_grammar(path, str.lower)


def random_rule(rng, depth):
    """The same expansion as JSGF and as a regular expression."""
    if not depth:
        return rng.choice([("a", "a"), ("b", "b"), ("c", "c"), ("<NULL>", "(?:)")])
    (a, x), (b, y) = random_rule(rng, depth - 1), random_rule(rng, rng.randrange(depth))
    forms = [(f"{a} {b}", x + y), (f"({a} | {b})", f"(?:{x}|{y})"), (f"(/2/ {a} | /1/ {b})", f"(?:{x}|{y})")]
    return rng.choice([*forms, (f"[{a}]", f"(?:{x})?"), (f"({a})*", f"(?:{x})*"), (f"({a})+", f"(?:{x})+")])


@pytest.mark.parametrize("seed", range(30))
def test_a_random_grammar_accepts_what_its_regular_expression_does(seed, tmp_path):
    rule, pattern = random_rule(random.Random(seed), 4)
    automaton = compiled(tmp_path, f"public <s> = a {rule};")
    for words in (words for size in range(5) for words in product("abc", repeat=size)):
        fits = bool(re.fullmatch("a" + pattern, "".join(words)))
        assert (chance(automaton, words) > 0) == fits
        if fits and 2 <= len(words) <= 3:
            assert chance(automaton.counted(2, 3), words) == pytest.approx(chance(automaton, words))


def test_weights_tags_quotes_comments_and_right_recursion(tmp_path):
    text = '#JSGF V1.0 UTF-8 en;\ngrammar a.b; /* x\n y */ public <s> = /3/ "New York" {t} | /1/ <a.b.n>; // z\n'
    automaton = compiled(tmp_path, text + "<n> = one | two <n> | <VOID> three;")
    found = [chance(automaton, s.split()) for s in ("new york", "one", "two two one", "three", "two")]
    assert found == pytest.approx([3 / 4, 1 / 12, 1 / 108, 0, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("public <s> = a\n<t> = b;", "line 2: expected ';' in <s>, not '='"),
        ("\npublic <s> = (a | b;", "line 2: expected '\\)' in <s>"),
        ("public <s> = a;\n\n<t> = <colour>;\n<color> = b;", "line 3: <colour> is not defined. Did you mean color"),
        ("public <s> = a |\n a <s> b;", "line 2: <s> nests without bound"),
        ("public <s> = " + "(" * 5000, "line 1: <s> nests more than 100"),
        ("public <s> = /1/ a | b;", "line 1: in <s>, give every alternative a weight"),
        ("public <s> = a; /* b", "line 1: '/\\*' is out of place"),
        ("import <x.*>;", "line 1: <x.\\*> is not imported"),
        ("<s> = a;", "no rule is public"),
        ("public <s> = a <VOID>;", "allow no sentence"),
        ("public <r0> = a;" + "".join(f"public <r{n + 1}> = <r{n}> <r{n}>;" for n in range(60)), "expand to more than"),
        ("public <s> = (a | b)* a" + " (a | b)" * 40 + ";", "takes more than"),
    ],
    ids=range(12),
)
def test_a_bad_grammar_is_refused_with_its_line_and_name(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"g.gram.*{message}"):
        compiled(tmp_path, text)


def test_other_toolkits_grammars(samples):
    moves, cards, polite = (
        read_grammar(samples / "formats/grammar" / f"{n}.gram") for n in ("goforward", "cards", "polite")
    )
    assert sum(chance(moves, s) > 0 for n in (2, 3) for s in product(["go"], *[moves.words] * n)) == 60
    assert sum(chance(cards, s) > 0 for s in product(cards.words, ["of"], cards.words)) == 56
    assert chance(polite, []) > 0 and chance(polite, "oh mighty computer thank you please".split()) > 0
