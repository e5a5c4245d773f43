"""Reading and writing ARPA files."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NoReturn

import numpy as np

from asrkit.files import StrPath, replacing
from asrkit.kernels import arpa as parser
from asrkit.kernels.ngram import Table, find_histories, link_suffixes

START, END, UNKNOWN = MARKERS = ("<s>", "</s>", "<unk>")
NO_UNKNOWN = -100.0  # What KenLM gives a word when the model has no <unk>.
MOST_ORDERS = 32
MOST_GROWTH = 100
_DATA = re.compile(rb"(?:^(?:\xef\xbb\xbf)?|[\r\n])[ \t]*\\data\\[ \t]*(?=[\r\n])", re.IGNORECASE)
_COUNT = re.compile(rb"\s*ngram\s+(\d+)\s*=\s*(\d{1,18})[ \t]*(?=[\r\n])", re.IGNORECASE)
_HEADING = re.compile(rb"\s*(?:\\(\d+)-grams:|\\(end)\\|)", re.IGNORECASE)
_FAULTS = {
    parser.NOT_A_NUMBER: "the line does not start with a log probability such as -1.25",
    parser.POSITIVE: "a log probability cannot be above 0",
    parser.TOO_FEW: "a {order}-gram needs {order} words after its probability",
    parser.TOO_MANY: "only a back-off weight such as -0.25 may follow the {order} words of a {order}-gram",
    parser.UNLISTED: "one of these words is not among the 1-grams",
    parser.REPEATED: "this {order}-gram is listed twice",
    parser.OVER_COUNT: "there are more {order}-grams than the {count} that the header counts",
}


class _Reader:
    def __init__(self, path: StrPath, data: bytes) -> None:
        self.path, self.data = path, data if data.endswith(b"\n") else data + b"\n"
        if not (start := _DATA.search(self.data)):
            cause = "it is not UTF-8 text" if b"\0" in data[:1000] else "no line reads \\data\\"
            raise ValueError(f"{path}: not an ARPA file; {cause}.")
        self.at, self.counts = start.end(), list[int]()
        while (count := _COUNT.match(self.data, self.at)) and int(count[1]) == len(self.counts) + 1:
            self.at = count.end()
            self.counts.append(int(count[2]))
        if not 0 < len(self.counts) <= MOST_ORDERS:
            self.refuse(self.at + 1, f"expected counts such as `ngram 1=100`, for 1 to {MOST_ORDERS} orders")
        self.spans = np.empty((self._room(1), 2), np.int64)
        self.slots = np.full(4 << len(self.spans).bit_length(), -1, np.int32)
        self.starts: dict[int, int] = {}

    def _room(self, order: int) -> int:
        """The header's count, unless the file is too small for it: a false count must not cost memory."""
        return min(self.counts[order - 1], len(self.data) // (2 * order + 2))

    def refuse(self, at: int, cause: str) -> NoReturn:
        line = len(self.data[: min(at + 1, len(self.data))].splitlines())
        raise ValueError(f"{self.path}, line {line}: {cause}.")

    def heading(self, order: int) -> None:
        match = _HEADING.match(self.data, self.at)
        assert match
        expected = "\\end\\" if order > len(self.counts) else f"\\{order}-grams:"
        if not (match[2] if order > len(self.counts) else match[1] and int(match[1]) == order):
            cut = "the file is cut short: " * (match.end() == len(self.data))
            self.refuse(match.end() - bool(match[1] or match[2]), f"{cut}expected {expected}")
        self.at = self.starts[order] = match.end()

    def section(self, order: int) -> tuple[np.ndarray, np.ndarray]:
        self.heading(order)
        grams, values = np.empty((self._room(order), order), np.int32), np.empty((self._room(order), 2), np.float32)
        fault, rows, self.at = self.parse(grams, values)
        count = self.counts[order - 1]
        if (fault or rows < count) and b"\\end\\" not in self.data[self.at :].lower():
            self.refuse(self.at, f"the file is cut short after {rows} of its {count} {order}-grams")
        if fault:
            self.refuse(self.at, _FAULTS[fault].format(order=order, count=count))
        if rows < count:
            self.refuse(self.at, f"there are {rows} {order}-grams, but the header counts {count}")
        return grams, values

    def parse(self, grams: np.ndarray, values: np.ndarray) -> tuple[int, int, int]:
        at = self.starts[grams.shape[1]]
        return parser.parse_section(np.frombuffer(self.data, np.uint8), at, self.slots, self.spans, grams, values)

    def words(self) -> list[str]:
        words = []
        for start, end in self.spans.tolist():
            try:
                word = self.data[start:end].decode()
            except UnicodeDecodeError:
                self.refuse(start, "not UTF-8 text. Save the file as UTF-8")
            words.append(word)
        for marker in set(MARKERS) - set(words):
            words = [marker if word == marker.upper() else word for word in words]
        if missing := [marker for marker in (START, END) if marker not in words]:
            self.refuse(self.starts[1], f"the 1-grams lack the sentence marker {missing[0]}")
        return words


def _unzipped(path: StrPath, data: bytes) -> bytes:
    stream, most = gzip.GzipFile(fileobj=io.BytesIO(data)), MOST_GROWTH * len(data) + (1 << 20)
    text = b"".join(islice(iter(lambda: stream.read(1 << 20), b""), most >> 20))
    if stream.read(1):
        raise ValueError(f"{path}: it unpacks to more than {MOST_GROWTH} times its size, which no ARPA file does.")
    return text


def parse_arpa(path: StrPath, data: bytes) -> tuple[list[str], Table]:
    """The vocabulary and the table from a file's bytes, which may be gzipped."""
    try:
        reader = _Reader(path, _unzipped(path, data) if data.startswith(b"\x1f\x8b") else data)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    sections = [reader.section(order) for order in range(1, len(reader.counts) + 1)]
    reader.heading(len(sections) + 1)
    words = reader.words()
    sections[-1][1][:, 1] = 0
    if UNKNOWN not in words:
        sections[0] = _extended(sections[0], np.array([[len(words)]]), NO_UNKNOWN)
        words.append(UNKNOWN)
    while (table := _assemble(sections, reader)) is None:
        pass
    return words, table


def _extended(
    section: tuple[np.ndarray, np.ndarray], grams: np.ndarray, log_prob: float
) -> tuple[np.ndarray, np.ndarray]:
    values = np.tile([log_prob, 0], (len(grams), 1))
    return np.concatenate([section[0], grams], dtype=np.int32), np.concatenate([section[1], values], dtype=np.float32)


def _assemble(sections: list[tuple[np.ndarray, np.ndarray]], reader: _Reader) -> Table | None:
    """Sort the n-grams into a trie. If some lack their history, add it to `sections` and return None."""
    table = empty_table(1 + sum(len(grams) for grams, _ in sections))
    previous, start = 0, 1
    for order, (grams, values) in enumerate(sections, 1):
        parents = np.zeros(len(grams), np.int64)
        if order > 1:
            find_histories(table, grams, parents)
            if not parents.all():
                sections[order - 2] = _extended(
                    sections[order - 2], np.unique(grams[parents == 0, :-1], axis=0), np.nan
                )
                return None
        keys = parents << 32 | grams[:, -1]
        ranked = np.argsort(keys)
        keys = keys[ranked]
        if len(twice := np.flatnonzero(keys[1:] == keys[:-1])):
            row = ranked[twice[0] : twice[0] + 2].max()
            reader.refuse(reader.parse(grams[:row], values[:row])[2], _FAULTS[parser.REPEATED].format(order=order))
        add_level(table, previous, start, keys, *values.take(ranked, 0).T)
        previous, start = start, start + len(grams)
    return table


def empty_table(size: int) -> Table:
    words, suffix = np.zeros(size, np.int32), np.zeros(size, np.int32)
    return Table(
        words, np.zeros(size, np.float32), np.zeros(size, np.float32), np.full(size + 1, size, np.int32), suffix
    )


def add_level(
    table: Table, previous: int, start: int, keys: np.ndarray, log_probs: np.ndarray, backoffs: np.ndarray
) -> None:
    """Put the next order at node `start`, under the one at `previous`. `keys` are sorted `parent << 32 | word`."""
    nodes, parents = slice(start, start + len(keys)), keys >> 32
    table.words[nodes], table.log_probs[nodes], table.backoffs[nodes] = keys & 0xFFFFFFFF, log_probs, backoffs
    table.first[previous] = start
    table.first[previous + 1 : start + 1] = start + np.bincount(parents - previous, minlength=start - previous).cumsum()
    if previous:
        link_suffixes(table, start, parents)


def level_starts(table: Table) -> list[int]:
    """The first node of each order, and the end of the last."""
    starts = [1]
    while starts[-1] < len(table.words):
        starts.append(int(table.first[starts[-1]]))
    return starts


def write_arpa(path: StrPath, words: Sequence[str], table: Table) -> None:
    """Gzipped if the name ends in `.gz`."""
    with replacing(path) as temporary:
        zipped = temporary.suffix.lower() == ".gz"
        with gzip.open(temporary, "wb", compresslevel=3) if zipped else temporary.open("wb") as stream:
            stream.writelines(text.encode() for text in _text(words, table))


def _text(words: Sequence[str], table: Table) -> Iterator[str]:
    starts = level_starts(table)
    yield "\\data\\\n" + "".join(f"ngram {n}={b - a}\n" for n, (a, b) in enumerate(pairwise(starts), 1))
    vocabulary = names = np.array(words, dtype=object)
    for order, (start, end) in enumerate(pairwise(starts), 1):
        if order > 1:
            children = np.diff(table.first[starts[order - 2] : start + 1])
            names = np.repeat(names + " ", children) + vocabulary[table.words[start:end]]
        yield f"\n\\{order}-grams:\n"
        for at in range(start, end, 1 << 16):
            part = slice(at, min(end, at + (1 << 16)))
            rows = zip(table.log_probs[part].tolist(), names[at - start :], table.backoffs[part].tolist())
            yield "".join([f"{p:.7g}\t{name}\t{b:.7g}\n" if b else f"{p:.7g}\t{name}\n" for p, name, b in rows])
    yield "\n\\end\\\n"
