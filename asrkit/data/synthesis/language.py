"""The synthesiser's phones and words. The words come in close pairs, so that a weak model confuses them."""

from typing import NamedTuple


class Phone(NamedTuple):
    """Targets for a man's voice. A diphthong moves from `formants` to `towards`; `hiss` is the centre of its noise."""

    manner: str
    milliseconds: int
    formants: tuple[int, int, int]
    towards: tuple[int, int, int] | None = None
    voicing: float = 1.0
    noise: float = 0.0
    hiss: int = 4000


SILENCE = "sil"
PHONES = {
    SILENCE: Phone("silence", 130, (500, 1500, 2500), voicing=0),
    "iy": Phone("vowel", 120, (270, 2290, 3010)),
    "ih": Phone("vowel", 85, (390, 1990, 2550)),
    "eh": Phone("vowel", 95, (530, 1840, 2480)),
    "ae": Phone("vowel", 140, (660, 1720, 2410)),
    "aa": Phone("vowel", 130, (730, 1090, 2440)),
    "ah": Phone("vowel", 90, (620, 1220, 2400)),
    "uw": Phone("vowel", 125, (300, 870, 2240)),
    "er": Phone("vowel", 130, (490, 1350, 1690)),
    "ey": Phone("vowel", 145, (500, 1900, 2500), (330, 2200, 2800)),
    "ay": Phone("vowel", 165, (720, 1200, 2500), (400, 1950, 2550)),
    "ow": Phone("vowel", 145, (550, 960, 2400), (380, 800, 2300)),
    "l": Phone("glide", 70, (340, 1050, 2880), voicing=0.6),
    "r": Phone("glide", 70, (320, 1060, 1380), voicing=0.6),
    "w": Phone("glide", 70, (290, 610, 2150), voicing=0.6),
    "m": Phone("nasal", 75, (260, 1000, 2100), voicing=0.5),
    "n": Phone("nasal", 70, (260, 1650, 2700), voicing=0.5),
    "s": Phone("fricative", 110, (320, 1500, 2600), voicing=0, noise=0.4, hiss=5600),
    "z": Phone("fricative", 90, (250, 1500, 2600), voicing=0.3, noise=0.25, hiss=5600),
    "sh": Phone("fricative", 115, (300, 1850, 2700), voicing=0, noise=0.45, hiss=2900),
    "f": Phone("fricative", 100, (340, 1100, 2100), voicing=0, noise=0.12, hiss=1400),
    "v": Phone("fricative", 70, (240, 1100, 2100), voicing=0.3, noise=0.08, hiss=1400),
    "p": Phone("stop", 100, (300, 900, 2100), voicing=0, noise=0.25, hiss=900),
    "t": Phone("stop", 100, (300, 1700, 2650), voicing=0, noise=0.35, hiss=4200),
    "k": Phone("stop", 105, (300, 2000, 2350), voicing=0, noise=0.35, hiss=2100),
    "b": Phone("stop", 70, (200, 900, 2100), voicing=0.15, noise=0.2, hiss=900),
    "d": Phone("stop", 70, (200, 1700, 2650), voicing=0.15, noise=0.3, hiss=4200),
    "g": Phone("stop", 75, (200, 2000, 2350), voicing=0.15, noise=0.3, hiss=2100),
}

_WORDS = """
    bat b ae t, bad b ae d, bed b eh d, bet b eh t, bit b ih t, big b ih g, pig p ih g, pit p ih t, pet p eh t,
    cat k ae t, cut k ah t, cot k aa t, got g aa t, goat g ow t, coat k ow t, boat b ow t, bird b er d, dirt d er t,
    sea s iy, she sh iy, sip s ih p, ship sh ih p, zip z ih p, sheep sh iy p, zoo z uw, shoe sh uw, fan f ae n,
    van v ae n, man m ae n, men m eh n, ten t eh n, den d eh n, moon m uw n, noon n uw n, nine n ay n, mine m ay n,
    light l ay t, right r ay t, white w ay t, late l ey t, wait w ey t, lake l ey k, red r eh d, road r ow d,
    five f ay v, stop s t aa p, blue b l uw, green g r iy n, seven s eh v ah n, zero z ih r ow, river r ih v er,
    window w ih n d ow, paper p ey p er, music m uw z ih k
"""
LEXICON = {word: tuple(phones) for word, *phones in map(str.split, _WORDS.split(","))}
