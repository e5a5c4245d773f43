"""`asrkit score`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asrkit.cli import options
from asrkit.files import some

log = logging.getLogger(__name__)


def score(
    ref: Annotated[Path, Argument(help="References: lines of `id words...`, or sclite's trn.")],
    hyp: Annotated[Path, Argument(help="Hypotheses, in either form.")],
    phone_map: Annotated[str | None, Option("--map", metavar="NAME", help="Fold phones: timit39 or timit48.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="wer, cer or per. Default: what the references suggest.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Count case and punctuation too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print the error rate of hypotheses against references."""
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
