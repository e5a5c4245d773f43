"""A model, its text side and its search: what `asrkit.load` returns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit import checkpoint
from asrkit.adaptation import speakers
from asrkit.adaptation.speakers import Speaker
from asrkit.data.audio import read_audio, resample
from asrkit.data.batching import pad, read_batches, read_some
from asrkit.decoding.search import CTC_SEARCHES, Search, Settings, build_search, configure, gives_phones
from asrkit.files import StrPath
from asrkit.model import Model
from asrkit.records import Hypothesis, Utterance
from asrkit.scoring.errors import Scorer
from asrkit.text.language import Language

if TYPE_CHECKING:
    from asrkit.graphs.graph import Graph

BATCH_SECONDS = 100.0
Audio = StrPath | Tensor | np.ndarray


class Scored(NamedTuple):
    """A batch of frame scores, with each row's place among the utterances and its length in seconds."""

    indices: list[int]
    scores: Tensor
    lengths: Tensor
    seconds: list[float]


class Recognizer:
    def __init__(self, model: Model, language: Language, settings: Settings | None = None) -> None:
        self.model, self.language, self.settings = model, language, settings or Settings()
        self._searches: dict[int, Search] = {}

    @property
    def device(self) -> torch.device:
        return next(self.model.buffers()).device

    @property
    def scorer(self) -> Scorer:
        if gives_phones(self.settings, self.language):
            return Scorer("per", "timit39" if self.language.timit_set else None)
        return Scorer(self.language.metric, normalizer=self.language.normalizer)

    def reference(self, utterance: Utterance) -> str:
        """What a hypothesis should be scored against: words, or phones if that is what the search gives."""
        if gives_phones(self.settings, self.language):
            return " ".join(self.language.phones(utterance))
        return self.language.normalizer(utterance.text)

    def using(self, **options: Any) -> "Recognizer":
        """The same model with another `search`, `lm`, `lexicon`, `beam`, `lm_weight` or `bonus`."""
        settings, language = configure(self.settings, self.language, **options)
        return Recognizer(self.model, language, settings)

    def transcribe(self, audio: Audio, sample_rate: int | None = None) -> Hypothesis:
        """The best reading of a file, or of mono samples in [-1, 1] at `sample_rate`, by default the model's."""
        return self.nbest(audio, 1, sample_rate)[0]

    def nbest(self, audio: Audio, count: int, sample_rate: int | None = None) -> list[Hypothesis]:
        """Up to `count` different readings, best first."""
        wave = self._wave(audio, sample_rate)
        return self._decode(Scored([0], *self.frame_scores([wave]), [len(wave) / self.model.sample_rate]), count, True)[
            0
        ]

    def transcribe_all(
        self, utterances: Sequence[Utterance], nbest: int = 1, times: bool = False
    ) -> Iterator[list[Hypothesis] | Exception]:
        """Ranked hypotheses for each utterance in order, or the error that kept its audio from being read."""
        results: dict[int, Any] = {}
        given = 0
        for batch in self.scored(utterances, results):
            results.update(zip(batch.indices, self._decode(batch, nbest, times)))
            while given in results:
                yield results.pop(given)
                given += 1
        yield from (results[index] for index in range(given, len(utterances)))

    def scored(
        self, utterances: Sequence[Utterance], errors: dict[int, Any], transform: bool = True
    ) -> Iterator[Scored]:
        """Frame scores in batches of similar length. Utterances that cannot be read go into `errors` by index.

        A model that adapts to speakers does so on all of each speaker's utterances here, with fMLLR if `transform`.
        """
        rate, by_speaker = self.model.sample_rate, defaultdict(list)
        for utterance in utterances if speakers.needs_speakers(self.model) else ():
            by_speaker[utterance.speaker].append(utterance)

        @cache
        def adapted(name: str) -> Speaker:
            return self._adapt(read_some(by_speaker[name], rate, speakers.SECONDS), transform)

        for indices, waves in read_batches(utterances, rate, BATCH_SECONDS, errors):
            names = [utterances[index].speaker for index in indices] if by_speaker else []
            known = [adapted(name) if name else self._adapt([wave], transform) for name, wave in zip(names, waves)]
            yield Scored(indices, *self.frame_scores(waves, known), [len(wave) / rate for wave in waves])

    @torch.no_grad()
    def frame_scores(self, waves: Sequence[Tensor], known: Sequence[Speaker] = ()) -> tuple[Tensor, Tensor]:
        """(B, T, V) natural-log scores and (B,) frame counts. Unless `known`, each wave is its own speaker."""
        model, (batch, lengths) = self.model.eval(), (x.to(self.device) for x in pad(waves))
        if not speakers.needs_speakers(model):
            return model(batch, lengths)
        known = known or [self._adapt([wave], True) for wave in waves]
        return speakers.scores(model, *model.frontend.unnormalized(batch, lengths), known)

    def _adapt(self, waves: Sequence[Tensor], transform: bool) -> Speaker:
        return speakers.adapt(self.model.eval(), waves, self._recognised_graphs if transform else None)

    def _recognised_graphs(self, scores: Tensor, lengths: Tensor) -> "Graph":
        from asrkit.graphs import hmm

        network = hmm.phone_network if gives_phones(self.settings, self.language) else hmm.word_network
        found = [network(best.text.split(), self.language) for best, *_ in self.search()(scores, lengths)]
        return self.model.head.graphs(found)

    def _decode(self, batch: Scored, nbest: int, times: bool) -> list[list[Hypothesis]]:
        ranked = self.search(nbest)(batch.scores, batch.lengths)
        if times and self.settings.name in CTC_SEARCHES:
            from asrkit.decoding.times import add_times

            for rank in range(max(map(len, ranked))):
                hypotheses = [found[min(rank, len(found) - 1)] for found in ranked]
                add_times(hypotheses, *batch[1:], self.language.tokenizer, self.model.clock)
        return ranked

    def search(self, nbest: int = 1) -> Search:
        if nbest not in self._searches:
            self._searches[nbest] = build_search(self.settings, self.language, self.model, nbest)
        return self._searches[nbest]

    def _wave(self, audio: Audio, sample_rate: int | None) -> Tensor:
        if not isinstance(audio, Tensor | np.ndarray):
            return read_audio(audio, self.model.sample_rate)
        wave = torch.as_tensor(audio).detach().cpu()
        if wave.ndim != 1 or not len(wave) or not wave.is_floating_point() or not wave.isfinite().all():
            raise ValueError(
                f"Give mono audio as finite floats in one dimension, not {wave.dtype} {tuple(wave.shape)}."
            )
        return resample(wave.float(), sample_rate or self.model.sample_rate, self.model.sample_rate)

    def state(self) -> dict[str, Any]:
        description = {"model": self.model.config, "language": self.language.state(), "search": asdict(self.settings)}
        return checkpoint.packed(description, self.model.state_dict())

    def save(self, path: StrPath) -> None:
        checkpoint.write(self.state(), path)


def load(source: StrPath, device: str | torch.device | None = None) -> Recognizer:
    """Load a checkpoint or a run directory, onto a CUDA device if there is one."""
    path = checkpoint.locate(source)
    contents = checkpoint.read(path)
    try:
        stored = contents["recognizer"]
        with torch.random.fork_rng(devices=[]):  # Building draws weights, which should not disturb the caller's seed.
            model = Model(stored["model"])
        model.load_state_dict(contents["weights"])
        language, settings = Language.from_state(stored["language"]), Settings(**stored["search"])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path}: the checkpoint's parts do not fit ({' '.join(str(error).split())[:300]}).") from None
    return Recognizer(model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval(), language, settings)
