"""The stage that chooses the search, language model weight and bonus on dev."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asrkit.decoding.search import CONNECTED, OPTIONS, Kind, kind_of
from asrkit.decoding.vocabulary import is_over_tokens
from asrkit.files import write_text
from asrkit.recognizer import Recognizer, Scored
from asrkit.records import Utterance
from asrkit.text.lexicon import Lexicon
from asrkit.text.ngram import NgramLM
from asrkit.training.run import Run

log = logging.getLogger(__name__)

WEIGHTS = (0.1, 0.25, 0.5, 0.8, 1.2, 1.7, 2.3)
BONUSES = (-1.0, 0.0, 1.0, 2.0, 3.5, 5.0)
WEIGHT_FACTORS = (0.6, 0.8, 1.0, 1.25, 1.6)  # For HMMs, around the weights that made the lattices.
BONUS_STEPS = (-2.0, -1.0, 0.0, 1.0)
WORD_BONUSES = (-16.0, -10.0, -6.0, -3.0, -1.5, 0.0, 1.5)  # For connected words, in nats of the language model.
DECODES = 4
# Under a flat language model, weight and bonus can stand in for each other, but only the weight carries over to another
# model. So a bonus has to save this many errors for each step of it.
BONUS_COST = 1.0
TOKEN_ORDERS = {"char": 6, "phone": 3, "unigram": 4, "bpe": 4}
TUNING_SECONDS = 1200  # Of dev audio, whose scores are held in memory.


def best_weights(
    errors: Callable[[float, float], int], weights: Sequence[float], bonuses: Sequence[float], bonus_cost: float = 0
) -> tuple[float, float, int]:
    """The grid point with the fewest errors. A small dev set leaves many ties, which the neighbours' errors break."""
    grid = np.array([[errors(weight, bonus) for bonus in bonuses] for weight in weights])
    around = np.lib.stride_tricks.sliding_window_view(np.pad(grid, 1, "edge"), (3, 3)).sum((2, 3))
    row, column = np.unravel_index(
        np.lexsort((around.ravel(), (grid + bonus_cost * np.abs(bonuses)).ravel()))[0], grid.shape
    )
    return weights[row], bonuses[column], int(grid[row, column])


def _with_given(run: Run, recognizer: Recognizer) -> Recognizer:
    lexicon = recognizer.language.lexicon if run.config["lexicon"] else None
    return recognizer.using(search="beam", lm=run.given_lm, lexicon=lexicon, beam=run.config["decoder"]["beam"])


def check_search(run: Run, recognizer: Recognizer) -> None:
    """A language model or lexicon that does not fit should stop a run before it trains, not after."""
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
        yield name, replace(base, language=replace(language, lm=lm), settings=replace(base.settings, closed=is_closed))


def _grid(run: Run, weights: Sequence[float], bonuses: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    """A value that the config fixes is not tuned."""
    weight, bonus = run.config["decoder"]["lm_weight"], run.config["decoder"]["bonus"]
    return weights if weight is None else [weight], bonuses if bonus is None else [bonus]


def _errors(system: Recognizer, found: Iterable[tuple[Utterance, str]]) -> int:
    return int(system.scorer.counts((system.reference(u), text) for u, text in found)[:, :3].sum())


def _note(trials: list[dict[str, Any]], search: str, errors: int, **weights: float) -> None:
    trials.append({"search": search, **weights, "errors": errors})
    log.info(
        f"tune: {', '.join([search, *(f'{key} {value:g}' for key, value in weights.items())])}: {errors} dev errors"
    )


def _decoded(dev: list[Utterance], batches: list[Scored], system: Recognizer, *weights: float) -> int:
    search: Any = system.search()
    if weights:
        search.lm_weight, search.bonus = weights
    found = (pair for batch in batches for pair in zip(batch.indices, search(batch.scores, batch.lengths)))
    return _errors(system, ((dev[index], best.text) for index, (best,) in found))


def _tune_bonus(run: Run, recognizer: Recognizer, dev: list[Utterance], trials: list[dict[str, Any]]) -> Recognizer:
    """The three connected-word searches agree, so the fastest stands in for all."""
    system, scale = recognizer.using(search="one_pass"), getattr(recognizer.model.head, "scale", 1.0)
    grid = _grid(run, [system.settings.lm_weight], [scale * step for step in WORD_BONUSES])
    weight, bonus, count = best_weights(partial(_decoded, dev, list(system.scored(dev, {})), system), *grid)
    _note(trials, "one_pass", count, lm_weight=weight, bonus=bonus)
    return system.using(lm_weight=weight, bonus=bonus)


def _tune_ctc(run: Run, recognizer: Recognizer, dev: list[Utterance], trials: list[dict[str, Any]]) -> Recognizer:
    errors = partial(_decoded, dev, list(recognizer.scored(dev, {})))

    def tuned(name: str, system: Recognizer) -> tuple[int, Recognizer]:
        weight, bonus, count = best_weights(partial(errors, system), *_grid(run, WEIGHTS, BONUSES))
        _note(trials, name, count, lm_weight=weight, bonus=bonus)
        return count, system.using(lm_weight=weight, bonus=bonus)

    count, best = min((tuned(*candidate) for candidate in _candidates(run, recognizer)), key=lambda result: result[0])
    name, language = run.config["decoder"]["name"], best.language
    if (
        language.lexicon is None
        and not best.settings.closed
        and language.metric == "wer"
        and language.tokenizer.kind != "phone"
    ):
        words = {word for u in run.corpus.train for word in language.normalizer(u.text).split()}
        best = replace(best, language=replace(language, lexicon=Lexicon.of(sorted(words))))  # For `--num-words`.
    if name is None and not run.config["lexicon"] and best.scorer == recognizer.scorer:
        _note(trials, "greedy", errors(recognizer.using(search="greedy")))
        name = "greedy" if trials[-1]["errors"] <= count else "beam"
    if name in CONNECTED:
        return _tune_bonus(run, best, dev, trials).using(search=name, beam=run.config["decoder"]["beam"])
    return best.using(search=name)  # The language model stays even if best path wins, for `--search beam`.


def _tune_hmm(run: Run, recognizer: Recognizer, dev: list[Utterance], trials: list[dict[str, Any]]) -> Recognizer:
    """Rescoring the lattices proposes weights. They hold only paths that were good before, so a decode has to agree."""
    fixed = ["lm_weight", "bonus"] + ["beam"] * (run.config["decoder"]["name"] != "astar")
    recognizer = recognizer.using(search="viterbi", **{key: run.config["decoder"][key] for key in fixed})
    best, fewest = recognizer, np.inf
    for _ in range(DECODES):
        search: Any = recognizer.search()
        batches = recognizer.scored(dev, {})
        lattices = {i: found for b in batches for i, found in zip(b.indices, search.lattices(b.scores, b.lengths))}
        errors = partial(_rescored, recognizer, [(dev[index], lattice) for index, lattice in lattices.items()])
        count = errors(search.lm_weight, search.bonus)
        _note(trials, "viterbi", count, lm_weight=search.lm_weight, bonus=search.bonus)
        if count >= fewest:
            break
        best, fewest = recognizer, count
        weights = [round(min(100, search.lm_weight * factor), 2) for factor in WEIGHT_FACTORS]
        bonuses = [round(search.bonus + search.lm_weight * step, 2) for step in BONUS_STEPS]
        weight, bonus, promised = best_weights(errors, *_grid(run, weights, bonuses), BONUS_COST / search.scale)
        if promised < 0.98 * count - 1:
            recognizer = recognizer.using(lm_weight=weight, bonus=bonus)
        elif getattr(recognizer.model.head, "adapted", None) is not None and len(_grid(run, weights, bonuses)[0]) > 1:
            # A transform learns the words that were inserted, and rescoring cannot see that more weight prevents it.
            recognizer = recognizer.using(lm_weight=weights[-2])
        else:
            break
    return best


def _rescored(system: Recognizer, lattices: list[tuple[Utterance, Any]], weight: float, bonus: float) -> int:
    search: Any = system.search()
    return _errors(system, ((u, search.best_text(lattice, weight, bonus)) for u, lattice in lattices))


def tune_search(run: Run, recognizer: Recognizer) -> Recognizer:
    dev, options, trials = [*run.short_dev, *run.strings("dev")], run.config["decoder"], list[dict[str, Any]]()
    name, is_ctc = options["name"] or recognizer.settings.name, kind_of(recognizer.model.head) == Kind.CTC
    tune = _tune_ctc if is_ctc else _tune_bonus if name in CONNECTED else _tune_hmm
    recognizer = tune(run, recognizer, dev[:: 1 + int(sum(u.seconds for u in dev) // TUNING_SECONDS)], trials)
    write_text(run.folder / "tune" / "trials.json", json.dumps(trials, indent=2) + "\n")
    return (
        recognizer
        if is_ctc
        else recognizer.using(search=name, beam=options["beam"] if "beam" in OPTIONS[name] else None)
    )
