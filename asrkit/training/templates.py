"""The stage that makes DTW templates: a few typical examples of each word, each averaged with those nearest to it."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from asrkit.adaptation.speakers import warps_of
from asrkit.data.audio import read_part
from asrkit.data.batching import pad
from asrkit.decoding.search import Settings
from asrkit.graphs.graph import Graph
from asrkit.graphs.sweeps import best_path
from asrkit.graphs.templates import template_graph
from asrkit.model import Model
from asrkit.recognizer import Recognizer
from asrkit.records import Span
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon
from asrkit.text.normalize import TextNormalizer
from asrkit.text.tokenizers import BLANK, Tokenizer
from asrkit.training.network import fit_statistics
from asrkit.training.run import Run

log = logging.getLogger(__name__)

PAUSE_KINDS = 8
QUIET_STRINGS = 200  # They give examples of pauses only.
MISFIT = 3.0  # An example that the slope limits rule out counts as this many times the usual distance.


def _examples(run: Run, model: Model, normalize: TextNormalizer) -> tuple[dict[str, list[Tensor]], Tensor]:
    """Each word's examples, taken from the speakers in turn, and the frames that lie outside any word."""
    usable = [u for u in run.corpus.train if u.word_spans or len(normalize(u.text).split()) == 1]
    if not usable:
        raise ValueError("Templates need recordings of single words, or word times. For sentences, use digits_hmm.")
    others = sorted({u.name for u in run.corpus.train} - {u.name for u in usable})
    run.report(f"{len(others)} train utterances are not one word and have no word times, and are left out", others)
    most = run.config["templates"]["examples"]
    turns, words, quiet = defaultdict[tuple, int](int), defaultdict(list), []
    for index, u in enumerate([*usable, *run.strings("train")[:QUIET_STRINGS]]):
        wave = read_part(u, model.sample_rate)
        x = model.features(wave[None], torch.tensor([len(wave)]), warps_of([u.warp]))[0][0]
        times, outside = torch.from_numpy(model.clock.middles(len(x))), torch.ones(len(x), dtype=torch.bool)
        for span in u.word_spans or [Span(u.text, 0, np.inf)]:
            inside, word = (span.start <= times) & (times < span.end), normalize(span.label)
            outside &= ~inside
            if index < len(usable) and inside.any() and len(word.split()) == 1 and turns[word, u.speaker] < most:
                turns[word, u.speaker] += 1
                words[word].append((turns[word, u.speaker], x[inside]))
        quiet += [x[outside], x[:1], x[-1:]][: 1 if u.word_spans else 3]
    chosen = {word: [x for _, x in sorted(words[word], key=lambda pair: pair[0])[:most]] for word in sorted(words)}
    return chosen, torch.cat(quiet)


def _warped(template: Tensor, examples: Sequence[Tensor]) -> tuple[np.ndarray, Tensor]:
    """Each example's distance a frame, and the (B, T) frames of the template that its own are matched to."""
    (x, lengths), graph = pad(examples), template_graph([range(len(template))])[0]
    totals, states = best_path(Graph.stack([graph] * len(x)), -torch.cdist(x, template[None]), lengths)
    return (-totals / lengths).numpy(), states // 2


def _typical(examples: Sequence[Tensor], count: int, iterations: int) -> list[Tensor]:
    """Greedy k-medoids, and then barycentre averaging (Petitjean and others, 2011)."""
    distances = np.stack([_warped(template, examples)[0] for template in examples])
    distances = distances.clip(max=MISFIT * np.median(distances[np.isfinite(distances)]) + 1e-6)
    chosen, nearest = list[int](), np.full(len(examples), np.inf)
    while len(chosen) < min(count, len(examples)):
        costs = np.minimum(distances, nearest).sum(1)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    owners, templates = distances[chosen].argmin(0), [examples[index] for index in chosen]
    for number, index in list(enumerate(chosen)) * iterations:
        members = [x for other, x in enumerate(examples) if owners[other] == number or other == index]
        places, x = _warped(templates[number], members)[1].flatten(), pad(members)[0].flatten(0, 1)
        rows = places[places >= 0, None].expand(-1, x.shape[1])
        templates[number] = templates[number].scatter_reduce(0, rows, x[places >= 0], "mean", include_self=False)
    return templates


@torch.no_grad()
def train_templates(run: Run, previous: Recognizer | None) -> Recognizer:
    from sklearn.cluster import KMeans

    options, normalize = run.config["templates"], TextNormalizer(**run.config["text"])
    if not (options["count"] >= 1 and 1 <= options["examples"] <= 1000):
        raise ValueError("templates.count must be at least 1, and templates.examples from 1 to 1,000.")
    parts = {"frontend": run.config["frontend"], "encoder": None}
    model = Model(parts | {"head": run.config["head"] | {"tokens": [0], "lengths": [1]}})
    fit_statistics(model, run.corpus.train)
    words, quiet = _examples(run, model, normalize)
    quiet = (quiet if len(quiet) else torch.cat([x[:1] for xs in words.values() for x in xs])).unique(dim=0)
    kinds = KMeans(min(PAUSE_KINDS, len(quiet)), random_state=0).fit(quiet.numpy()).cluster_centers_
    tokens, templates = [0], [torch.from_numpy(kinds)]
    for token, examples in enumerate(words.values(), 1):
        templates += _typical(examples, options["count"], options["averaging"])
        tokens += [token] * (len(templates) - len(tokens))
    trained = Model(parts | {"head": run.config["head"] | {"tokens": tokens, "lengths": list(map(len, templates))}})
    trained.frontend.load_state_dict(model.frontend.state_dict())
    trained.head.frames.copy_(torch.cat(templates))
    log.info(f"templates: {len(templates) - 1} for {len(words)} words, with {trained.head.output_dim:,} frames")
    lexicon = Lexicon.of({word: [[word]] for word in words})
    language = Language(Tokenizer("phone", [BLANK, *words]), normalize, lexicon=lexicon, lm=run.given_lm)
    return Recognizer(trained, language, Settings("one_pass", 0, 1.0, closed=True))
