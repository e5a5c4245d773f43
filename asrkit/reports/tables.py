"""Rows of text as a table. Whatever the cells hold stays text."""

import re
from collections.abc import Mapping, Sequence

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {mark: f"${mark}$" for mark in "<>|"} | {mark: f"\\{mark}" for mark in "&%$#_{}"} | {"[": "{[}"}


def table(rows: Sequence[Mapping[str, str]], format: str = "text") -> str:
    """As `text`, `markdown` or `latex`, without the columns that are empty."""
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if any(row.get(name) for row in rows)]
    cells = [names, *([" ".join(row.get(name, "").split()) for name in names] for row in rows)]
    if format == "markdown":
        marks = r"[\\`*|\[\]&~$]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])"
        head, *body = ("| " + " | ".join(re.sub(marks, r"\\\g<0>", cell) for cell in row) + " |" for row in cells)
        return "\n".join([head, "|" + "---|" * len(names), *body])
    if format == "latex":
        head, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in cells)
        opening = rf"\begin{{tabular}}{{l{'r' * (len(names) - 1)}}}"
        return "\n".join([opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
