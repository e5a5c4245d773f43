"""What is to be aligned: a transcript as a network of a model's tokens, which remembers where each came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from asrkit.graphs.hmm import GARBAGE, SILENCE, SILENCE_NAME, Network
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon
from asrkit.text.phones import CLOSURES, PAUSE_LABELS, fold_timit
from asrkit.text.tokenizers import WORD_START

BETWEEN = -1  # The owner of a pause, or of a separator between words.
PAUSE = 0.2  # The probability of one between two words.
RULED_OUT = -8.0  # Nats. Not minus infinity, so that every word keeps a path.
UNKNOWN_LABEL = "<unk>"
UNKNOWN_LETTERS = 3  # An unknown word takes at least one garbage model for this many letters.


@dataclass
class Script:
    """For each node of `network`, `owners` has its index among `units`: typed words, or with `of_phones` phones."""

    units: Sequence[str]
    of_phones: bool
    network: Network = field(default_factory=Network)
    owners: list[int] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    def add(self, owner: int, options: Sequence[tuple[Sequence[int], float]]) -> None:
        self.network.choose(options)
        self.owners += [owner] * (len(self.network.phones) - len(self.owners))


class Scripter:
    """Writes scripts for one model. A CTC model's token for what it cannot spell is one past its last."""

    def __init__(self, language: Language, is_hmm: bool) -> None:
        self.language, self.is_hmm, self.tokenizer = language, is_hmm, language.tokenizer
        self.garbage, self.names = (
            GARBAGE if is_hmm else len(self.tokenizer.tokens),
            [*self.tokenizer.tokens, UNKNOWN_LABEL],
        )
        self.loose = {token.lower(): index for token, index in self.tokenizer.ids.items()} | self.tokenizer.ids
        pauses = [self.tokenizer.ids[label] for label in PAUSE_LABELS if label in self.tokenizer.ids]
        self.pause = SILENCE if is_hmm else pauses[0] if pauses and self.tokenizer.kind == "phone" else None
        self._lexicon = language.lexicon

    @property
    def lexicon(self) -> Lexicon:
        if self._lexicon is None:
            size = self.language.timit_set
            english = Lexicon.timit(None, size) if size else Lexicon.english()
            self._lexicon = english.normalized(self.language.normalizer).in_phones(self.tokenizer.ids)
        return self._lexicon

    def extend(self, source: str) -> None:
        """Take these pronunciations in place of the lexicon's own for the same words."""
        if self.tokenizer.kind != "phone":
            raise ValueError("This model spells its words, so it takes no lexicon.")
        new = Lexicon.of(source).normalized(self.language.normalizer).in_phones(self.tokenizer.ids)
        try:
            old = [entry for entry in self.lexicon.entries() if entry[0] not in new]
        except ValueError:  # The model stores none, and CMUdict does not fit its phones.
            old = []
        self._lexicon = Lexicon([*old, *new.entries()], new.name)

    def words(self, text: str) -> list[str]:
        """As typed, without those that are only punctuation."""
        return [word for word in text.split() if self.language.normalizer(word)]

    def __call__(self, units: Sequence[str], of_phones: bool) -> Script:
        script = Script(units, of_phones)
        if of_phones and self.tokenizer.kind != "phone":
            raise ValueError("this model knows letters, so it cannot align phones")
        # Labels that mark their pauses are taken at their word.
        marked = of_phones and SILENCE_NAME not in self.tokenizer.ids and any(unit in PAUSE_LABELS for unit in units)
        pause = [([], 1.0)] if marked or self.pause is None else [([self.pause], PAUSE), ([], 1 - PAUSE)]
        for index, unit in enumerate(units):
            script.add(
                BETWEEN,
                [([self.loose["|"]], 1.0)] if index and self.tokenizer.kind == "char" and "|" in self.loose else pause,
            )
            if of_phones:
                script.add(index, [([self._phone(unit, script)], 1.0)])
                continue
            for part, word in enumerate(self.language.normalizer(unit).split()):
                if part and self.tokenizer.kind == "char" and "|" in self.loose:
                    script.add(index, [([self.loose["|"]], 0.5), ([], 0.5)])
                if not (self._said if self.tokenizer.kind == "phone" else self._spelled)(word, index, script):
                    script.unknown.append(word)
                    script.add(index, [([self.garbage] * (1 + self.is_hmm * len(word) // UNKNOWN_LETTERS), 1.0)])
        script.add(BETWEEN, pause)
        if not of_phones and "tcl" in self.loose:
            self._as_timit(script.network)
        return script

    def _as_timit(self, network: Network) -> None:
        """TIMIT marks no closure after a pause, and a release only after a pause, a closure or a nasal."""
        names = [*(self.names[token] for token in network.phones), "h#"]

        def allowed(before: str, phone: str) -> bool:
            if phone in CLOSURES:
                return before.endswith("cl") or before in ("h#", "epi", "m", "n", "ng")
            return not (phone.endswith("cl") and before == "h#")

        network.links = [(a, b, w if allowed(names[a], names[b]) else w + RULED_OUT) for a, b, w in network.links]

    def token(self, label: str) -> int | None:
        if label in PAUSE_LABELS and label not in self.loose:
            return self.pause
        folded = fold_timit([label], self.language.timit_set or 61)
        found = [self.loose.get(form) for name in folded for form in (name, name.lower(), name.lower().rstrip("012"))]
        return next((token for token in found if token is not None), None)

    def _phone(self, label: str, script: Script) -> int:
        if (token := self.token(label)) is None:
            script.unknown.append(label)
        return self.garbage if token is None else token

    def _spelled(self, word: str, owner: int, script: Script) -> bool:
        pieces = self.tokenizer.split(word)
        if not all(piece in self.loose for piece in pieces):
            return False
        script.add(owner, [([self.loose[piece] for piece in pieces], 1.0)])
        if pieces[0] == WORD_START:
            script.owners[-len(pieces)] = BETWEEN
        return True

    def _said(self, word: str, owner: int, script: Script) -> bool:
        forms = [
            (said, chance)
            for said, chance in self.lexicon.get(word, {}).items()
            if said and None not in map(self.token, said)
        ]
        network, ends = script.network, dict[int, float]()
        start, before, lengths = network.ends, network.shortest, list[int]()
        for said, chance in forms:
            network.ends, network.shortest = {node: weight + math.log(chance) for node, weight in start.items()}, before
            if "q" in self.loose and self.language.timit_set and said[0][0] in "aeiou":
                script.add(owner, [([self.loose["q"]], 0.3), ([], 0.7)])
            for phone in said:
                script.add(owner, self._realised(phone))
            ends, lengths = ends | network.ends, [*lengths, network.shortest]
        network.ends, network.shortest = ends or start, min(lengths, default=before)
        return bool(forms)

    def _realised(self, phone: str) -> list[tuple[list[int], float]]:
        """TIMIT labels a stop's closure and its release apart, and either may be missing."""
        forms = [([phone], 1.0)]
        if self.language.timit_set and phone in CLOSURES:
            forms = [([CLOSURES[phone], phone], 0.6), ([phone], 0.3), ([CLOSURES[phone]], 0.2 * (len(phone) == 1))]
            forms += [(["dx"], 0.1 * (phone in "td"))]
        found = [([t for t in map(self.token, labels) if t is not None], chance) for labels, chance in forms if chance]
        return [(tokens, chance) for tokens, chance in found if tokens]
