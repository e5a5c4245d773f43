"""Parsing the n-gram lines of an ARPA file from its bytes, which must end in a line feed."""

from typing import Any

import numpy as np

from asrkit.kernels.jit import helper, inline, kernel

DONE, NOT_A_NUMBER, POSITIVE, TOO_FEW, TOO_MANY, UNLISTED, REPEATED, OVER_COUNT = range(8)
_BACKSLASH, _POINT, _PLUS, _MINUS, _ZERO, _E, _I, _N, _F = b"\\.+-0einf"
_LOWER = 32  # The bit that makes an ASCII letter lower case.
_TENTHS = 10.0 ** -np.arange(64)


@inline
def _ends_line(byte: int) -> bool:
    return byte == 10 or byte == 13


@inline
def _skip_spaces(data: Any, at: int) -> int:
    while data[at] <= 32 and not _ends_line(data[at]):
        at += 1
    return at


@inline
def _digits(data: Any, at: int, value: float) -> tuple[float, int]:
    while _ZERO <= data[at] <= _ZERO + 9:
        value = 10 * value + (data[at] - _ZERO)
        at += 1
    return value, at


@helper
def _number(data: Any, at: int) -> tuple[float, int]:
    """The number at `at` and the place after it, or NaN. Minus infinity is read as ARPA's usual -99."""
    sign = -1.0 if data[at] == _MINUS else 1.0
    start = at + (data[at] == _MINUS or data[at] == _PLUS)
    if sign < 0 and data[start] | _LOWER == _I and data[start + 1] | _LOWER == _N and data[start + 2] | _LOWER == _F:
        while data[start] > 32:
            start += 1
        return -99.0, start
    value, at = _digits(data, start, 0.0)
    digits = at - start
    if data[at] == _POINT:
        value, end = _digits(data, at + 1, value)
        value *= _TENTHS[min(end - at - 1, 63)]
        digits, at = digits + end - at - 1, end
    if data[at] | _LOWER == _E:
        negative = data[at + 1] == _MINUS
        power, at = _digits(data, at + 1 + (negative or data[at + 1] == _PLUS), 0.0)
        value *= 10.0 ** (-power if negative else power)
    return (sign * value if 0 < digits < 64 and data[at] <= 32 and value < 1e30 else np.nan), at


@inline
def _slot(data: Any, at: int, slots: Any, spans: Any) -> tuple[int, int]:
    """The hash slot that holds, or should hold, the word at `at`, and the place after the word."""
    code, end = np.uint64(14695981039346656037), at
    while data[end] > 32:
        code = (code ^ np.uint64(data[end])) * np.uint64(1099511628211)
        end += 1
    slot = np.int64(code >> np.uint64(20)) & (len(slots) - 1)
    while slots[slot] >= 0:
        word = slots[slot]
        other, same = spans[word, 0], spans[word, 1] - spans[word, 0] == end - at
        for offset in range((end - at) * same):
            same &= data[other + offset] == data[at + offset]
        if same:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot, end


@kernel
def parse_section(data: Any, at: int, slots: Any, spans: Any, grams: Any, values: Any) -> tuple[int, int, int]:
    """Fill (N, order) `grams` and (N, 2) `values` from the lines before the next backslash.

    Unigrams define the words: `spans` gets where each lies in `data`, and `slots` is the hash table over them.

    Returns:
        A fault or `DONE`, the number of lines read, and where the last line looked at starts.
    """
    row = 0
    while True:
        while at < len(data) and data[at] <= 32:
            at += 1
        if at == len(data) or data[at] == _BACKSLASH:
            return DONE, row, at
        if row == len(grams):
            return OVER_COUNT, row, at
        line = at
        values[row, 0], at = _number(data, at)
        if not values[row, 0] < 1e-4:
            return NOT_A_NUMBER if np.isnan(values[row, 0]) else POSITIVE, row, line
        for position in range(grams.shape[1]):
            at = _skip_spaces(data, at)
            if _ends_line(data[at]):
                return TOO_FEW, row, line
            slot, end = _slot(data, at, slots, spans)
            if (slots[slot] < 0) != (grams.shape[1] == 1):
                return UNLISTED if slots[slot] < 0 else REPEATED, row, line
            if slots[slot] < 0:
                slots[slot], spans[row, 0], spans[row, 1] = row, at, end
            grams[row, position], at = slots[slot], end
        at, values[row, 1] = _skip_spaces(data, at), 0
        if not _ends_line(data[at]):
            values[row, 1], at = _number(data, at)
            if np.isnan(values[row, 1]) or not _ends_line(data[_skip_spaces(data, at)]):
                return TOO_MANY, row, line
        row += 1
