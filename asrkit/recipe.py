"""What the scripts in `recipes/` share: training the systems that are not finished, and writing their table."""

import argparse
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.files import suggest, write_text
from asrkit.reports.tables import table
from asrkit.scoring.runs import System, read_results


def _explain(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """A recipe is a script with no function around it, and a fault in its input gets one line all the same."""
    if not isinstance(error, ValueError | OSError):
        return sys.__excepthook__(kind, error, trace)
    print(f"error: {error}", file=sys.stderr)


class Recipe:
    """Reads the command line. `common` are the overrides of every system."""

    def __init__(self, name: str, description: str | None, *common: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("overrides", nargs="*", help="for every system, such as data.root=DIR")
        parser.add_argument("--out", type=Path, default=Path("runs", name), help="default: %(default)s")
        parser.add_argument("--only", help="the systems to train, with commas between them")
        parser.add_argument("--seeds", default="1", help="such as 1,2,3, for the systems that depend on one")
        parser.add_argument("--table", action="store_true", help="train nothing, and list what is finished")
        self.options, self.common, self.runs = parser.parse_intermixed_args(), common, dict[str, list[Path]]()
        self.folder, self.sections = self.options.out, [f"# Results: {name}"]
        sys.excepthook = _explain

    def setting(self, key: str) -> str | None:
        """The value that the user gave a key."""
        return dict(override.partition("=")[::2] for override in self.options.overrides).get(key)

    def train(self, systems: Mapping[str, Sequence[str]]) -> None:
        """A finished run is skipped, a stopped one goes on, and one with other settings is refused."""
        only = self.options.only.split(",") if self.options.only else systems
        for name in set(only) - systems.keys():
            raise ValueError(f"There is no system {name!r}. {suggest(name, systems)}")
        for name, own in systems.items():
            for seed in self.options.seeds.split(",")[
                : 1 if name.startswith(("gmm", "align", "digits", "graves2006_hmm")) else None
            ]:
                given = [
                    *self.common,
                    *own,
                    *self.options.overrides,
                    f"seed={seed}",
                    f"run_dir={self.folder / name / seed}",
                ]
                settings = {override.partition("=")[0]: override for override in given}.values()
                if name in only and not self.options.table:
                    print(f"== {name}, seed {seed}", file=sys.stderr, flush=True)
                    line = [sys.executable, "-m", "asrkit", "train", *settings, "resume=true"]
                    if status := subprocess.run(line, stdout=sys.stderr).returncode:
                        sys.exit(status)
            if found := sorted(path.parent for path in (self.folder / name).glob("*/results.json")):
                self.runs[name] = found

    def add(self, title: str, rows: Sequence[Mapping[str, str]], note: str = "") -> None:
        self.sections += [f"## {title}", *filter(None, [note]), table(rows, "markdown")] if rows else []

    def add_scores(self, title: str, names: Sequence[str], utterance_mean: bool = False) -> None:
        rows, systems = [], [System.of(name, self.runs[name], "test") for name in names if name in self.runs]
        for system in systems:
            results = list(map(read_results, system.runs))

            def mean(split: str, key: str = "error_rate", results: list = results) -> str:
                return f"{np.mean([r[split][key] for r in results]):.2f}" if split in results[0] else ""

            cells = {f"Test {key}" if key.isupper() else key: cell for key, cell in system.cells(systems[0]).items()}
            means = (
                {
                    "Mean over utterances": mean("test", "utterance_mean"),
                    "The same, best path": mean("test_greedy", "utterance_mean"),
                }
                if utterance_mean
                else {}
            )
            minutes = f"{np.mean([r['seconds'] for r in results]) / 60:.1f}"
            rows.append(
                {
                    "System": system.name,
                    "Dev": mean("dev"),
                    **cells,
                    "Best path": mean("test_greedy"),
                    **means,
                    "Minutes": minutes,
                }
            )
        self.add(title, rows, f"Protocol: {' | '.join(dict.fromkeys(s.record['protocol'] for s in systems))}.")

    def finish(self, published: Sequence[tuple[str, str, str]]) -> None:
        self.add(
            "Published, not measured here", [dict(zip(("System", "Test error", "Protocol"), row)) for row in published]
        )
        write_text(self.folder / "RESULTS.md", text := "\n\n".join(self.sections) + "\n")
        print(text, end="")
        print(f"The table is in {self.folder / 'RESULTS.md'}", file=sys.stderr)
