"""`asrkit score`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asrkit.cli import options
from asrkit.files import some

log = logging.getLogger(__name__)


def score(
    ref: Annotated[
        Path, Argument(help="References: lines of `id words...`, or sclite's trn. Or a folder of label files.")
    ],
    hyp: Annotated[Path, Argument(help="Hypotheses, in any of those forms.")],
    phone_map: Annotated[str | None, Option("--map", metavar="NAME", help="Fold phones: timit39 or timit48.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="wer, cer or per. Default: what the references suggest.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Count case and punctuation too.")] = False,
    rate: Annotated[
        int | None, Option(metavar="HZ", min=1, help="Of PHN and WRD times. Default: their audio's, or 16000.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the error rate of hypotheses against references, or for two folders their boundaries' errors."""
    if ref.is_dir():
        return _score_boundaries(ref, hyp, rate or _audio_rate([ref, hyp]), as_json)
    from asrkit.scoring.errors import Scorer, usual_metric
    from asrkit.scoring.transcripts import read_transcripts
    from asrkit.text.normalize import TextNormalizer
    from asrkit.text.phones import TIMIT_LABELS

    references, hypotheses = read_transcripts(ref), read_transcripts(hyp)
    if not references:
        raise ValueError(f"{ref}: there are no references.")
    for key, (_, place) in hypotheses.items():
        if key not in references:
            raise ValueError(f"{place}: {ref} has no utterance {key!r}.")
    if phone_map:
        for text, place in [*references.values(), *hypotheses.values()]:
            if unknown := set(text.lower().split()) - TIMIT_LABELS:
                raise ValueError(f"{place}: {some(sorted(unknown))}: not among TIMIT's labels.")
    if missing := [key for key in references if key not in hypotheses]:
        log.warning(f"{hyp} lacks {len(missing)} utterances, which count as wholly deleted: {some(missing)}")
    metric = "per" if phone_map else metric or usual_metric(" ".join(text for text, _ in references.values()))
    scorer = Scorer(metric, phone_map, TextNormalizer(not exact, not exact))
    pairs = ((text, hypotheses[key][0] if key in hypotheses else "") for key, (text, _) in references.items())
    options.print_record(scorer.record(pairs), as_json)


def _audio_rate(folders: list[Path]) -> int:
    """That of the audio beside any PHN or WRD files, or else TIMIT's."""
    timed = [path for folder in folders for path in folder.rglob("[!.]*") if path.suffix.lower() in (".phn", ".wrd")]
    sounds = [path.with_suffix(suffix) for path in timed for suffix in (".wav", ".WAV", ".flac", ".sph")]
    if not (sounds := list(filter(Path.is_file, sounds))):
        return 16000
    from asrkit.data.audio import native_rate

    if len(rates := set(map(native_rate, sounds))) > 1:
        raise ValueError(
            f"{folders[0]}: its audio has several rates, so times in samples are ambiguous. Use TextGrids."
        )
    return rates.pop()


def _score_boundaries(ref: Path, hyp: Path, rate: int, as_json: bool) -> None:
    from asrkit.scoring import boundaries
    from asrkit.scoring.folders import folder_records

    records = folder_records(ref, hyp, rate)
    rows = {**records, **{f"  {name}": r for name, r in records.get("phones", {}).get("by_class", {}).items()}}
    print(json.dumps(records) if as_json else "\n".join(f"{k}: {boundaries.describe(r)}" for k, r in rows.items()))
