"""Each parser either reads a damaged file or refuses it by name."""

import gzip
import random

import pytest
from helpers import mutated

from asrkit import Lexicon, NgramLM
from asrkit.decoding.constraints import as_lm
from asrkit.scoring.transcripts import read_transcripts
from asrkit.text.grammar import read_grammar
from asrkit.tiers import read_segments, read_textgrid

ARPA = "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99 <s> -0.3\n-0.5 </s>\n-0.4 a -0.2\n-1 b\n\n"
ARPA += "\\2-grams:\n-0.1 <s> a\n-0.2 a b\n\n\\end\\\n"
GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n1\n'
GRID += '"IntervalTier"\n"words"\n0\n2\n2\n0\n1\n"a"\n1\n2\n"b"\n'
PARSERS = {
    "arpa": (ARPA, lambda path: NgramLM.from_arpa(path).score("a b c a")),
    "grammar": (
        '#JSGF V1.0;\ngrammar g;\npublic <s> = /2/ go [<n>]+ {t} | /1/ "a b" <s>; // c\n<n> = (one | two)*;',
        lambda path: as_lm(read_grammar(path)),
    ),
    "lexicon": (
        ";;; c\nread 0.5 r iy d\nread(2) r eh d\nuse~v /y uw1 z/\na\t1.0\t0.1\t1\t1\tah\n",
        lambda path: Lexicon.read(path).phones,
    ),
    "transcripts": ("u1 a b\nu2\nu3 c (d)\n", read_transcripts),
    "trn": ("a b (u1)\n(u2)\n<s> c </s> (u3 -12)\n", read_transcripts),
    "segments": ("0 1600 h#\n1600 3200 ax\n", lambda path: read_segments(path, 16000)),
    "textgrid": (GRID, read_textgrid),
}


@pytest.mark.parametrize("kind", PARSERS)
def test_a_damaged_file_is_read_or_refused_by_name(kind, tmp_path):
    (text, read), rng, path, refused = PARSERS[kind], random.Random(0), tmp_path / "file", 0
    for attempt in range(500):
        path.write_bytes((mutated(text, rng) if attempt else text).encode(errors="surrogateescape"))
        try:
            read(path)
        except ValueError as error:
            assert attempt and str(path) in str(error)
            refused += 1
    assert refused > 10


def test_an_arpa_file_cannot_ask_for_more_memory_than_it_fills(tmp_path):
    (path := tmp_path / "lm.gz").write_bytes(gzip.compress(ARPA.replace("2=2", f"2={10**17}").encode()))
    with pytest.raises(ValueError, match="the header counts"):
        NgramLM.from_arpa(path)
    path.write_bytes(gzip.compress(b"\n" * (1 << 20)) * 1000)
    with pytest.raises(ValueError, match="more than 100 times its size"):
        NgramLM.from_arpa(path)
