"""Parsing the JSpeech Grammar Format into trees of expansions."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from asrkit.files import StrPath, read_lines

DEEPEST = 100
_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/|\{(?:[^}\\]|\\.)*\})|(?P<weight>/[^/*\n]*/)|(?P<rule><[^<>\s]+>)"""
    r"""|(?P<word>"(?:[^"\\\n]|\\.)*"|[^\s;=|*+<>()\[\]{}/"]+)|(?P<mark>[;=|*+()\[\]])|(?P<stray>/\*|.)""",
    re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]"}


class Node(NamedTuple):
    """A `word` or a `rule` with its `text`; or a `sequence`, a `choice` with `chances`, or a `repeat` of `parts`."""

    kind: str
    place: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    chances: tuple[float, ...] = ()


def _tokens(path: StrPath) -> Iterator[Node]:
    lines = list(read_lines(path))
    text, row = "\n".join(line for _, line in lines), 0
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "stray":
            raise ValueError(f"{lines[row][0]}: {match[0]!r} is out of place, or is never closed.")
        if match.lastgroup != "skip":
            yield Node(str(match.lastgroup), lines[row][0], match[0])
        row += match[0].count("\n")
    yield Node("end", lines[-1][0] if lines else str(path), "the end of the file")


def _optional(node: Node) -> Node:
    return Node("choice", node.place, parts=(node, Node("sequence", node.place)), chances=(0.5, 0.5))


class _Parser:
    def __init__(self, path: StrPath) -> None:
        self.tokens, self.name = _tokens(path), ""
        self.token = next(self.tokens)

    def take(self) -> Node:
        taken, self.token = self.token, next(self.tokens, self.token)
        return taken

    def takes(self, text: str) -> bool:
        return self.token.text.lower() == text and bool(self.take())

    def expected(self, what: str) -> NoReturn:
        found = self.token.text if self.token.kind == "end" else repr(self.token.text[:40])
        raise ValueError(f"{self.token.place}: expected {what}{self.name and f' in <{self.name}>'}, not {found}.")

    def choice(self, depth: int) -> Node:
        if depth > DEEPEST:
            raise ValueError(f"{self.token.place}: <{self.name}> nests more than {DEEPEST} groups.")
        place, weights, parts = self.token.place, list[float | None](), list[Node]()
        while not parts or self.takes("|"):
            weights.append(self.weight())
            items = [self.item(depth)]
            while self.token.kind in ("word", "rule") or self.token.text in _CLOSERS:
                items.append(self.item(depth))
            parts.append(Node("sequence", place, parts=tuple(items)))
        given = [weight for weight in weights if weight is not None] or [1.0] * len(parts)
        if len(given) < len(parts) or not any(given):
            raise ValueError(f"{place}: in <{self.name}>, give every alternative a weight or none, and one above 0.")
        total = sum(given)
        return Node("choice", place, parts=tuple(parts), chances=tuple(weight / total for weight in given))

    def weight(self) -> float | None:
        if self.token.kind != "weight":
            return None
        try:
            value = float(self.token.text.strip("/ ").rstrip("fF"))
        except ValueError:
            value = math.nan
        if not 0 <= value < 1e30:
            self.expected("a weight such as /2.5/")
        self.take()
        return value

    def item(self, depth: int) -> Node:
        if closer := _CLOSERS.get(self.token.text):
            self.take()
            node = self.choice(depth + 1)
            if not self.takes(closer):
                self.expected(repr(closer))
            node = _optional(node) if closer == "]" else node
        elif self.token.kind in ("word", "rule"):
            node = self.take()
            text = node.text[1:-1] if node.text[0] in '<"' else node.text
            node = node._replace(text=re.sub(r"\\(.)", r"\1", text) if node.text[0] == '"' else text)
        else:
            self.expected("a word, a <rule> or a group")
        marks = set()
        while self.token.text in ("*", "+"):
            marks.add(self.take().text)
        node = Node("repeat", node.place, parts=(node,)) if marks else node
        return _optional(node) if "*" in marks else node


def parse(path: StrPath) -> tuple[dict[str, Node], list[str]]:
    """The rules by name, and the names of the public ones. Tags are ignored."""
    parser, rules, public = _Parser(path), dict[str, Node](), list[str]()
    for opening in ("#jsgf", "grammar"):
        if parser.takes(opening):
            while parser.token.kind == "word" and parser.token.text.lower() not in ("grammar", "public"):
                parser.take()
            if not parser.takes(";"):
                parser.expected("';'")
    while parser.token.kind != "end":
        if parser.takes("import"):
            raise ValueError(
                f"{parser.token.place}: {parser.token.text} is not imported. Copy its rules into this file."
            )
        is_public, parser.name = parser.takes("public"), ""
        if parser.token.kind != "rule":
            parser.expected("a rule such as `public <name> = yes | no;`")
        place, parser.name = parser.token.place, parser.take().text[1:-1]
        if parser.name in rules or parser.name in ("NULL", "VOID"):
            raise ValueError(f"{place}: <{parser.name}> is defined already.")
        if not parser.takes("="):
            parser.expected("'='")
        rules[parser.name] = parser.choice(0)
        if not parser.takes(";"):
            parser.expected("';'")
        public += [parser.name] * is_public
    if not public:
        raise ValueError(f"{path}: no rule is public. Start one as in `public <name> = yes | no;`.")
    return rules, public
