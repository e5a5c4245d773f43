"""Writing alignments as TextGrid, CTM or PHN files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asrkit import labels, tiers
from asrkit.data.audio import audio_seconds, native_rate
from asrkit.data.formats.folder import RECORDING
from asrkit.files import check_new, output_path, write_text
from asrkit.records import Alignment, Span, Utterance

SUFFIXES = {"textgrid": "TextGrid", "ctm": "ctm", "phn": "phn"}


class Writer:
    """Writes `folder/<id>.<suffix>`. The intervals of one TextGrid go back into one file, on the recording's times."""

    def __init__(self, folder: Path, format: str, utterances: Sequence[Utterance], fresh: bool = True) -> None:
        self.format, self.waiting = format, defaultdict[Path, set[str]](set)
        self.paths = {u.id: output_path(folder, self._recording(u) or u.id, SUFFIXES[format]) for u in utterances}
        self.done: defaultdict[Path, list[tuple[Utterance, Alignment]]] = defaultdict(list)
        for key, path in self.paths.items():
            self.waiting[path].add(key)
            if not fresh:  # A resumed run does its own files again.
                path.unlink(missing_ok=True)
        check_new(*self.waiting)

    @staticmethod
    def _recording(u: Utterance) -> str | None:
        return u.extra.get(RECORDING) if u.extra and "tier" in u.extra else None

    def add(self, u: Utterance, alignment: Alignment | None) -> None:
        path = self.paths[u.id]
        self.waiting[path].remove(u.id)
        self.done[path] += [(u, alignment)] if alignment else []
        if not self.waiting[path] and (parts := sorted(self.done.pop(path), key=lambda part: part[0].start)):
            self._write(path, parts)

    def _write(self, path: Path, parts: list[tuple[Utterance, Alignment]]) -> None:
        if path.exists():  # Some disks take ids that differ only in case for one.
            raise FileExistsError(f"{path} was written for another id. Give {parts[0][0].name} a distinct one.")
        first, found = parts[0][0], defaultdict[str, list[Span]](list)
        whole, several = self._recording(first), len({u.speaker for u, _ in parts}) > 1
        seconds = audio_seconds(first.audio) if whole else audio_seconds(first.audio, first.start, first.end)
        for u, alignment in parts:
            for name, spans in (("words", alignment.words), ("phones", alignment.phones)):
                tier = found[f"{(u.extra or {})['tier']} - {name}" if several and self.format == "textgrid" else name]
                moved = [span.moved(u.start if whole else 0) for span in spans]
                tier += [replace(span, end=min(span.end, u.end)) if whole and u.end else span for span in moved]
        if self.format == "textgrid":
            tiers.write_textgrid(path, found, seconds)
        elif self.format == "ctm":
            write_text(path, labels.ctm(whole or first.id, found["words"] or found["phones"]))
        else:
            write_text(path, tiers.segments(tiers.filled(found["phones"], seconds), native_rate(first.audio)))
