"""`asrkit evaluate`."""

import logging
from typing import Annotated

from typer import Argument, Exit

from asrkit.cli import options
from asrkit.console import importing, track

log = logging.getLogger(__name__)


def evaluate(
    model: options.Model,
    corpus: Annotated[str, Argument(help="A manifest, a folder of audio and transcripts, or a split like timit:test.")],
    search: options.Search = None,
    lm: options.Lm = None,
    lexicon: options.Lexicon = None,
    beam: options.Beam = None,
    lm_weight: options.LmWeight = None,
    bonus: options.Bonus = None,
    as_json: options.Json = False,
    root: options.Root = None,
    device: options.Device = None,
    precision: options.Precision = None,
    imports: options.Imports = None,
) -> None:
    """Transcribe a corpus and print its error rate."""
    with importing():
        from asrkit import evaluation
        from asrkit.data.corpora import read_utterances

    utterances = read_utterances(corpus, root)
    recognizer = options.open_model(model, imports, device, precision).using(
        search=search, lm=lm, lexicon=lexicon, beam=beam, lm_weight=lm_weight, bonus=bonus
    )
    result = evaluation.evaluate(recognizer, utterances, lambda items: track(items, "Transcribing"))
    for utterance in utterances:
        if utterance.id in result.unreadable:
            log.error(f"{utterance.name} is scored as if nothing was recognised: {result.unreadable[utterance.id]}")
    options.print_record(result.record, as_json)
    if result.unreadable:
        raise Exit(1)
