"""`asrkit compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"


def compare(
    runs: Annotated[list[Path], Argument(help="Run directories, or folders of them such as a sweep's.")],
    split: Annotated[
        str | None, Option(metavar="NAME", help="Such as dev or test_greedy. Default: test, if every run has it.")
    ] = None,
    format: Annotated[Format, Option(case_sensitive=False)] = Format.text,
) -> None:
    """Print one table of runs, with means over seeds, intervals, and a paired bootstrap test against the first."""
    from asrkit.reports.tables import table
    from asrkit.scoring.runs import System, by_settings, finished, read_results

    groups = by_settings(found := list(finished(runs)))
    split = split or ("test" if all("test" in read_results(run) for run in found) else "dev")
    systems = [System.of(name, members, split) for name, members in groups.items()]
    differ = len(protocols := {system.record["protocol"] for system in systems}) > 1
    rows = [{"System": s.name, **s.cells(systems[0]), "Protocol": s.record["protocol"] * differ} for s in systems]
    if len({system.record["metric"] for system in systems}) > 1:
        rows = [{"Error" if key.isupper() else key: cell for key, cell in row.items()} for row in rows]
    caption = " ".join(f"{split}: {'the protocols differ' if differ else protocols.pop()}".split())
    print({"text": "{}\n", "markdown": "{}\n\n", "latex": "% {}\n"}[format].format(caption) + table(rows, format))
