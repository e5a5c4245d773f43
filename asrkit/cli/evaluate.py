"""`asrkit evaluate`."""

import logging
from typing import Annotated

from typer import Exit, Option

from asrkit.cli import options
from asrkit.console import lasting, track

log = logging.getLogger(__name__)


def evaluate(
    model: options.Model,
    corpus: options.Corpus,
    search: options.Search = None,
    lm: options.Lm = None,
    lexicon: options.Lexicon = None,
    grammar: options.Grammar = None,
    num_words: options.NumWords = None,
    rescore: options.Rescore = None,
    beam: options.Beam = None,
    lm_weight: options.LmWeight = None,
    bonus: options.Bonus = None,
    nbest: Annotated[int, Option(metavar="N", min=1, help="Also give the oracle error rate of such lists.")] = 1,
    by: Annotated[
        str | None, Option(metavar="FIELD", help="Also score each speaker, or each value of a field.")
    ] = None,
    as_json: options.Json = False,
    vtln: options.Vtln = None,
    root: options.Root = None,
    device: options.Device = None,
    precision: options.Precision = None,
    imports: options.Imports = None,
) -> None:
    """Transcribe a corpus and print its error rate."""
    with lasting():
        from asrkit import evaluation
        from asrkit.data.corpora import read_utterances

    problems: list[str] = []
    utterances = read_utterances(corpus, root, problems=problems)
    groups = evaluation.groups_of(utterances, by) if by else None
    recognizer = options.open_model(model, imports, device, precision).using(
        search=search,
        lm=lm,
        lexicon=lexicon,
        grammar=grammar,
        num_words=num_words,
        rescore=rescore,
        beam=beam,
        lm_weight=lm_weight,
        bonus=bonus,
        nbest=nbest,
        vtln=vtln,
    )
    result = evaluation.evaluate(recognizer, utterances, lambda items: track(items, "Transcribing"), nbest, groups)
    for problem in problems:
        log.error(f"{problem} It is not scored.")
    for utterance in utterances:
        if utterance.id in result.unreadable:
            log.error(f"{utterance.name} is scored as if nothing was recognised: {result.unreadable[utterance.id]}")
    options.print_record(result.record | ({"left_out": len(problems)} if problems else {}), as_json)
    if result.unreadable or problems:
        raise Exit(1)
