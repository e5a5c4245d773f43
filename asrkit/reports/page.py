"""A run's report.html: one file, with no script, that needs no network."""

import base64
import csv
import hashlib
import io
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import soundfile
import torch
import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from asrkit.data.audio import read_part
from asrkit.data.corpora import Corpus
from asrkit.files import cache_dir, replacing, write_text
from asrkit.frontends import Learned
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.reports import panels
from asrkit.reports.errors import Errors
from asrkit.scoring.runs import read_results, scored_texts

OPEN_CORPORA = ("synthetic", "an4", "fsdd", "librispeech", "mini_librispeech")
LISTED, DRAWN = 20, 5  # Of the worst utterances.
SHOWN_SECONDS, SHOWN_TOKENS = 20.0, 400
PLAYABLE = ("WAV", "WAVEX", "FLAC", "OGG", "MP3")


def _uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _picture(figure: Figure, format: str = "png") -> str:
    with warnings.catch_warnings(action="ignore"):  # The font lacks many scripts.
        figure.savefig(stream := io.BytesIO(), format=format, dpi=100)
    return _uri(f"image/{format}", stream.getvalue())


def _curves(folder: Path, stages: list[str]) -> Iterator[tuple[str, dict[str, dict[float, float]]]]:
    """For each stage and figure, each split's value by epoch. A resumed run has several files."""
    for stage in stages:
        found: Any = defaultdict(lambda: defaultdict(dict))
        for path in sorted(
            (folder / stage).glob("metrics*.csv"), key=lambda path: (path.stem == "metrics", path.stem.zfill(20))
        ):
            for row in csv.DictReader(path.read_text().splitlines()):
                for key, value in row.items():
                    if value and row.get("epoch") and (parts := key.partition("_"))[0] in ("train", "dev"):
                        found[parts[2]][parts[0]].setdefault(float(row["epoch"]) + 1, float(value))
        yield from ((f"{stage}: {name.replace('_', ' ')}", splits) for name, splits in found.items())


def _learning(folder: Path, stages: list[str]) -> str | None:
    if not (curves := list(_curves(folder, stages))):
        return None
    figure = Figure((max(5, 3.2 * len(curves)), 2.8), layout="constrained")
    for axes, (title, splits) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves):
        for split, points in splits.items():
            axes.plot(
                *zip(*sorted(points.items())), ".-", markersize=3, label=split, color="C1" if split == "dev" else "C0"
            )
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        axes.legend(fontsize=8)
    return _picture(figure)


def _sound(u: Utterance, wave: torch.Tensor, folder: Path, embed: bool) -> str:
    """Audio that may not be shared never enters the run directory. It is played where it lies, or from the cache."""
    if embed:
        soundfile.write(stream := io.BytesIO(), wave.clamp(-1, 1).numpy(), 16000, format="MP3")
        return _uri("audio/mpeg", stream.getvalue())
    path, part = Path(u.audio), f"#t={u.start:g},{u.end:g}" if u.end else ""
    if soundfile.info(path).format not in PLAYABLE or u.channel is not None:
        path, part = cache_dir() / "clips" / f"{hashlib.sha256(wave.numpy().tobytes()).hexdigest()[:24]}.wav", ""
        with replacing(path) as temporary:
            soundfile.write(temporary, wave.clamp(-1, 1).numpy(), 16000)
    return quote(Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()) + part


def _example(u: Utterance, recognizer: Recognizer, folder: Path, embed: bool) -> dict[str, str]:
    end, rate = min(u.seconds, SHOWN_SECONDS), recognizer.model.sample_rate
    try:
        wave, heard = (read_part(u, to, 0, end) for to in (16000, rate))
        sound = _sound(u, wave, folder, embed)
    except (OSError, ValueError) as error:
        return {"fault": str(error)}
    figure = Figure((10, 3.9))
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 5])
    figure.subplots_adjust(0.06, 0.1, 0.99, 0.98, hspace=0.05)
    panels.draw_spectrogram(above, heard, rate, 8)
    panels.draw_posteriors(below, recognizer, heard)
    above.set_ylabel("kHz")
    below.set_xlabel("Time (s)", labelpad=0)
    return {"picture": _picture(figure, "webp"), "sound": sound}


def _analysis(
    folder: Path, split: str, metric: str, corpus: Corpus, recognizer: Recognizer, embed: bool
) -> dict[str, Any]:
    errors, utterances = Errors(*scored_texts(folder, split, metric)), {u.id: u for u in getattr(corpus, split)}
    language = recognizer.language
    lexicon = language.lexicon if metric == "wer" and language.tokenizer.kind == "phone" else None

    def units(text: str) -> list[str]:
        if lexicon:
            return [phone for word in text.split() for phone in (lexicon.likeliest(word) if word in lexicon else ["?"])]
        if metric == "per" and language.lexicon and not language.timit_set:  # A word that it lacks stands as itself.
            return [phone if phone in language.tokenizer.ids else "?" for phone in text.split()]
        return text.split() if metric == "per" else list(text.replace(" ", ""))

    worst = [
        {
            "id": key,
            "counts": errors.counts[key],
            "pairs": errors.pairs[key][:SHOWN_TOKENS],
            "cut": len(errors.pairs[key]) > SHOWN_TOKENS,
        }
        | (_example(utterances[key], recognizer, folder, embed) if rank < DRAWN else {})
        for rank, key in enumerate(errors.worst(LISTED))
    ]
    return {
        "speakers": errors.speakers({key: u.speaker for key, u in utterances.items()}),
        "confusions": errors.confusions(),
        "unit": "Word"
        if lexicon and lexicon.phones == {*lexicon}
        else "Phone"
        if lexicon or metric == "per"
        else "Letter",
        "matrix": errors.matrix(units),
        "worst": worst,
    }


def write_report(folder: Path, config: dict[str, Any], corpus: Corpus, recognizer: Recognizer) -> None:
    results, choice, filters = read_results(folder), config["report"]["audio"], None
    split, embed = (
        "test" if "test" in results else "dev",
        choice == "embed" or (choice == "auto" and config["data"]["name"] in OPEN_CORPORA),
    )
    if isinstance(recognizer.model.frontend, Learned):
        panels.draw_filters((figure := Figure((6, 3.6), layout="constrained")).subplots(), recognizer.model.frontend)
        filters = _picture(figure)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        config=config,
        settings=yaml.safe_dump(config, allow_unicode=True, sort_keys=False),
        results=results,
        records={name: record for name, record in results.items() if isinstance(record, dict) and "metric" in record},
        search=recognizer.settings,
        curves=_learning(folder, config["stages"]),
        filters=filters,
        split=split,
        embed=embed,
        **_analysis(folder, split, results[split]["metric"], corpus, recognizer, embed),
    )
    write_text(folder / "report.html", page)
