"""`asrkit lm`."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asrkit.files import LISTINGS, check_new, read_lines, some, suggest
from asrkit.records import Utterance
from asrkit.text.normalize import TextNormalizer

log = logging.getLogger(__name__)

UNITS = ("word", "char", "phone", "token")
Splitter = Callable[[Utterance], list[str]]


def lm(
    text: Annotated[str, Argument(help="A sentence a line, plain or gzipped; or any corpus, such as an4:train.")],
    out: Annotated[Path, Option(metavar="FILE.arpa", help="The new file, gzipped if it is named .gz.")],
    order: Annotated[int, Option(metavar="N", help="The length of the longest n-grams.")] = 3,
    unit: Annotated[
        str | None, Option(metavar="NAME", help="word (default), char, phone, or token (default with --model).")
    ] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Take its normalisation and tokens.")] = None,
    lexicon: Annotated[
        str | None, Option(metavar="FILE", help="Turns words into phones: a dictionary or cmudict.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Keep case and punctuation.")] = False,
    dev: Annotated[str | None, Option(metavar="TEXT", help="Print the perplexity of this text.")] = None,
) -> None:
    """Estimate an interpolated modified Kneser-Ney n-gram model."""
    from asrkit.text.language import Language
    from asrkit.text.lexicon import Lexicon
    from asrkit.text.ngram import NgramLM
    from asrkit.text.tokenizers import Tokenizer

    unit = unit or ("token" if model else "phone" if lexicon else "word")
    if unit not in UNITS:
        raise ValueError(f"There is no unit {unit!r}. {suggest(unit, UNITS)}")
    check_new(out)
    language = Language(Tokenizer("char", []), TextNormalizer(not exact, not exact))
    if model:
        from asrkit import checkpoint

        language = Language.from_state(checkpoint.read(checkpoint.locate(model))["recognizer"]["language"])
    elif unit == "token":
        raise ValueError("--unit token needs --model, whose tokens they are.")
    if unit in ("char", "phone") and unit != language.tokenizer.kind:
        language.tokenizer = Tokenizer(unit, [])
    if lexicon:
        language.lexicon = Lexicon.of(lexicon).normalized(language.normalizer)

    def split(u: Utterance) -> list[str]:
        if unit == "word":
            return language.normalizer(u.text).split()
        if language.tokenizer.kind == "phone" and not (u.phones or (lexicon or (model and unit == "phone"))):
            return u.text.split()  # The text is phones already.
        return language.tokenizer.split(language.target(u))

    tokens = [] if unit == "word" else ["|"] * (language.tokenizer.kind == "char") + language.tokenizer.tokens[1:]
    try:
        estimated = NgramLM.estimate(_sentences(text, split), order, tokens)
    except ValueError as error:
        raise ValueError(error if text in str(error) else f"{text}: {error}") from None
    estimated.to_arpa(out)
    log.info(f"{out}: {', '.join(f'{count:,} {n}-grams' for n, count in enumerate(estimated.counts, 1))}")
    if dev:
        sentences = list(filter(None, _sentences(dev, split)))
        unknown = sum(word not in estimated for sentence in sentences for word in sentence)
        print(f"perplexity {estimated.perplexity(sentences):.2f}, {unknown:,} of {sum(map(len, sentences)):,} unknown")


def _sentences(source: str, split: Splitter) -> Iterator[list[str]]:
    utterances: Iterator[Utterance] | list[Utterance]
    if source.lower().endswith(LISTINGS) or Path(source).is_dir() or (":" in source and not Path(source).exists()):
        from asrkit.data.corpora import read_utterances

        utterances = read_utterances(source)
    else:
        utterances = (Utterance("", "", line, origin=place) for place, line in read_lines(source))
    skipped = []
    for utterance in utterances:
        try:
            yield split(utterance)
        except ValueError as error:
            skipped.append(f"{utterance.origin or utterance.id}: {error}")
    if skipped:
        log.warning(f"{len(skipped)} sentences are left out. {some(skipped, 3)}")
