"""The stage that chooses a CTC model's search, language model weight and bonus on dev."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from asrkit.decoding.search import Settings
from asrkit.decoding.vocabulary import is_over_tokens
from asrkit.files import write_text
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.text.ngram import NgramLM
from asrkit.training.run import Run

log = logging.getLogger(__name__)

WEIGHTS = (0.1, 0.25, 0.5, 0.8, 1.2, 1.7, 2.3)
BONUSES = (-1.0, 0.0, 1.0, 2.0, 3.5, 5.0)
TOKEN_ORDERS = {"char": 6, "phone": 3, "unigram": 4, "bpe": 4}
TUNING_SECONDS = 3600  # Of dev audio, whose scores are held in memory.


def tuning_set(run: Run) -> list[Utterance]:
    dev = run.corpus.dev
    return dev[:: 1 + int(sum(u.seconds for u in dev) // TUNING_SECONDS)]


def best_weights(
    errors: Callable[[float, float], int], weights: Sequence[float], bonuses: Sequence[float]
) -> tuple[float, float, int]:
    """The grid point with the fewest errors. A small dev set leaves many ties, which the neighbours' errors break."""
    grid = np.array([[errors(weight, bonus) for bonus in bonuses] for weight in weights])
    around = np.lib.stride_tricks.sliding_window_view(np.pad(grid, 1, "edge"), (3, 3)).sum((2, 3))
    row, column = np.unravel_index(np.lexsort((around.ravel(), grid.ravel()))[0], grid.shape)
    return weights[row], bonuses[column], int(grid[row, column])


def _with_given(run: Run, recognizer: Recognizer) -> Recognizer:
    lexicon = recognizer.language.lexicon if run.config["lexicon"] else None
    return recognizer.using(search="beam", lm=run.given_lm, lexicon=lexicon, beam=run.config["decoder"]["beam"])


def check_search(run: Run, recognizer: Recognizer) -> None:
    """A language model or lexicon that does not fit should stop a run before it trains, not after."""
    Settings(run.config["decoder"]["name"] or "greedy")
    _with_given(run, recognizer).search()


def _candidates(run: Run, recognizer: Recognizer) -> Iterator[tuple[str, Recognizer]]:
    """Beam searches to try. Of two that tie the earlier wins, so a closed vocabulary comes last."""
    base, options = _with_given(run, recognizer), run.config["decoder"]
    language, closed = base.language, base.settings.closed
    tokenizer, models = language.tokenizer, [language.lm] if language.lm else []
    if not language.lm and (closed or (tokenizer.kind != "phone" and language.metric == "wer")):
        models.append(NgramLM.estimate((language.normalizer(u.text) for u in run.corpus.train), options["lm_order"]))
    if not language.lm and not closed:
        usable = (u for u in run.corpus.train if tokenizer.kind != "phone" or u.phones or not language.unknown_words(u))
        order = options["token_lm_order"] or TOKEN_ORDERS[tokenizer.kind]
        models.append(
            NgramLM.estimate((tokenizer.split(language.target(u)) for u in usable), order, tokenizer.tokens[1:])
        )
    choices = [(lm, closed) for lm in models]
    choices += [(lm, True) for lm in models if not (closed or is_over_tokens(lm, tokenizer.tokens))]
    for lm, is_closed in choices:
        unit = "token" if not is_closed and is_over_tokens(lm, tokenizer.tokens) else "word"
        name = f"beam with a {unit} {lm.order}-gram{', closed vocabulary' * is_closed}"
        yield name, Recognizer(base.model, replace(language, lm=lm), replace(base.settings, closed=is_closed))


def tune_search(run: Run, recognizer: Recognizer) -> Recognizer:
    options, dev = run.config["decoder"], tuning_set(run)
    batches = [
        ([dev[i] for i in indices], recognizer.frame_scores(waves))
        for indices, waves in recognizer.read_batches(dev, {})
    ]
    trials: list[dict[str, Any]] = []

    def errors(system: Recognizer) -> int:
        found = ((u, best) for part, scores in batches for u, (best,) in zip(part, system.search()(*scores)))
        return int(system.scorer.counts((system.reference(u), best.text) for u, best in found)[:, :3].sum())

    def tuned(name: str, system: Recognizer) -> tuple[int, Recognizer]:
        def at(weight: float, bonus: float) -> int:
            search: Any = system.search()
            search.lm_weight, search.bonus = weight, bonus
            return errors(system)

        grid = (
            [options[k]] if options[k] is not None else values
            for k, values in (("lm_weight", WEIGHTS), ("bonus", BONUSES))
        )
        weight, bonus, count = best_weights(at, *grid)
        trials.append({"search": name, "lm_weight": weight, "bonus": bonus, "errors": count})
        log.info(f"tune: {name}, weight {weight:g}, bonus {bonus:g}: {count} dev errors")
        return count, system.using(lm_weight=weight, bonus=bonus)

    count, best = min((tuned(*candidate) for candidate in _candidates(run, recognizer)), key=lambda result: result[0])
    name = options["name"]
    if name is None and not (run.config["lexicon"] or best.scorer != recognizer.scorer):
        trials.append({"search": "greedy", "errors": errors(recognizer.using(search="greedy"))})
        log.info(f"tune: best path: {trials[-1]['errors']} dev errors")
        name = "greedy" if trials[-1]["errors"] <= count else "beam"
    write_text(run.folder / "tune" / "trials.json", json.dumps(trials, indent=2) + "\n")
    return best.using(search=name)  # The language model stays even if best path wins, for `--search beam`.
