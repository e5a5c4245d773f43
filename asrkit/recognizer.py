"""A model, its text side and its search: what `asrkit.load` returns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit import checkpoint
from asrkit.adaptation import speakers
from asrkit.adaptation.speakers import Speaker
from asrkit.adaptation.vtln import Tracts
from asrkit.data.audio import audio_seconds, read_part, resample, seconds_of
from asrkit.data.batching import by_length, pad, read_batches, read_some
from asrkit.data.pauses import LONG_SECONDS, pieces
from asrkit.decoding.building import build_search
from asrkit.decoding.joining import joined
from asrkit.decoding.search import OPTIONS, TWO_LEVEL_SECONDS, Kind, Search, Settings, configure, gives_phones, kind_of
from asrkit.files import StrPath
from asrkit.model import Model
from asrkit.records import Alignment, Hypothesis, Utterance
from asrkit.scoring.errors import Scorer
from asrkit.text.language import Language
from asrkit.text.normalize import is_unspaced

if TYPE_CHECKING:
    from asrkit.alignment.forced import Aligner
    from asrkit.graphs.graph import Graph

BATCH_SECONDS = 100.0
Audio = StrPath | Tensor | np.ndarray


class Scored(NamedTuple):
    """A batch of frame scores, with each row's place among the utterances and its samples."""

    indices: list[int]
    scores: Tensor
    lengths: Tensor
    waves: Sequence[Tensor]


@dataclass
class Recognizer:
    """A model that is ready to use.

    Attributes:
        refinement: the arguments of an alignment's `Refiner`.
        tracts, vtln: what finds a speaker's warp, and whether that is done.
        half: run the network in bfloat16.
    """

    model: Model
    language: Language
    settings: Settings = field(default_factory=Settings)
    refinement: dict[str, Any] | None = None
    tracts: Tracts | None = None
    vtln: bool = False
    half: bool = False
    _searches: dict[int, Search] = field(default_factory=dict, init=False, repr=False)

    @property
    def scorer(self) -> Scorer:
        if gives_phones(self.settings, self.language):
            return Scorer("per", "timit39" if self.language.timit_set and self.language.folded else None)
        return Scorer(self.language.metric, normalizer=self.language.normalizer)

    @property
    def _batch_seconds(self) -> float:
        """A large network fills a CPU with little audio, and a larger batch would only hold more padding."""
        return (
            BATCH_SECONDS / 5
            if self.model.device.type == "cpu" and hasattr(self.model.encoder, "stored")
            else BATCH_SECONDS
        )

    def reference(self, utterance: Utterance) -> str:
        """What a hypothesis should be scored against: words, or phones if that is what the search gives."""
        if gives_phones(self.settings, self.language):
            return " ".join(self.language.phones(utterance))
        return self.language.normalizer(utterance.text)

    def using(self, vtln: bool | None = None, **options: Any) -> "Recognizer":
        """The same model with another `search`, `lm`, `lexicon`, `grammar`, `num_words`, `rescore`, `beam`,
        `lm_weight`, `bonus` or `vtln`. `nbest` picks a search that can give such a list."""
        settings, language = configure(self.settings, self.language, kind_of(self.model.head), **options)
        if vtln:
            self.model.check_warps()
            if not self.tracts:
                raise ValueError(
                    "This model stores no GMM to estimate warps with. Its training needs a few seconds of speech."
                )
        return replace(self, language=language, settings=settings, vtln=self.vtln if vtln is None else vtln)

    def transcribe(self, audio: Audio, sample_rate: int | None = None) -> Hypothesis:
        """The best reading of a file, or of mono samples in [-1, 1] at `sample_rate`, by default the model's."""
        return self.nbest(audio, 1, sample_rate)[0]

    def nbest(self, audio: Audio, count: int, sample_rate: int | None = None) -> list[Hypothesis]:
        """Up to `count` different readings, best first. A long recording has only one."""
        if count > 1 and "nbest" not in OPTIONS[self.settings.name]:
            return self.using(nbest=count).nbest(audio, count, sample_rate)
        if not isinstance(audio, Tensor | np.ndarray):
            result = next(self.transcribe_all([Utterance("", str(Path(audio).expanduser()))], count, times=True))
            if isinstance(result, Exception):
                raise result
            return result
        wave, rate = self._wave(audio, sample_rate), self.model.sample_rate
        if len(wave) > self._longest * rate:
            return [self._long(partial(_cut, wave, rate), len(wave) / rate)]
        return self._decode_waves([wave], count)[0]

    def transcribe_all(
        self, utterances: Sequence[Utterance], nbest: int = 1, times: bool = False
    ) -> Iterator[list[Hypothesis] | Exception]:
        """Ranked hypotheses for each utterance in order, or the error that kept its audio from being read."""
        self.search(nbest)  # A fault in the search's settings is not the fault of any one file.
        measured = list(map(_measured, utterances))
        short = self._short([u for u in measured if u.seconds <= self._longest], nbest, times)
        for u in measured:
            if u.seconds <= self._longest:
                yield next(short)
                continue
            try:
                yield [self._long(partial(read_part, u, self.model.sample_rate), u.seconds)]
            except (OSError, ValueError) as error:
                yield error if u.audio in str(error) else ValueError(f"{u.audio}: {error}")

    @property
    def _longest(self) -> float:
        """The seconds that the search takes whole."""
        return TWO_LEVEL_SECONDS if self.settings.name == "two_level" else LONG_SECONDS

    def _short(self, utterances: Sequence[Utterance], nbest: int, times: bool) -> Iterator[Any]:
        results: dict[int, Any] = {}
        given = 0
        for batch in self.scored(utterances, results):
            results.update(zip(batch.indices, self._decode(batch, nbest, times)))
            while given in results:
                yield results.pop(given)
                given += 1
        yield from (results[index] for index in range(given, len(utterances)))

    def _long(self, read: Callable[[float, float], Tensor], seconds: float) -> Hypothesis:
        """Each piece is an utterance of its own to the normalisation and to the language model."""
        if self.settings.name == "two_level":
            raise ValueError(
                f"two_level takes at most {self._longest:g} s, not {seconds:.1f}, since its cost is quadratic. "
                "Use level_building, which gives the same result."
            )
        if self.language.grammar or self.settings.num_words:
            raise ValueError(
                f"a grammar or word count holds for at most {self._longest:g} s, not {seconds:.1f}. Cut it up."
            )
        rate, parts = self.model.sample_rate, []
        for block in pieces(read, seconds, rate, self.model.config.get("segment_seconds")):
            found: dict[int, list[Hypothesis]] = {}
            for batch in by_length([len(piece.wave) / rate for piece in block], self._batch_seconds):
                found.update(zip(batch, self._decode_waves([block[index].wave for index in batch], 1)))
            parts += [(found[index][0], piece.start, piece.shared) for index, piece in enumerate(block)]
        return joined(parts, self.language.metric == "cer" and is_unspaced("".join(self.language.tokenizer.tokens[1:])))

    def _decode_waves(self, waves: Sequence[Tensor], nbest: int) -> list[list[Hypothesis]]:
        return self._decode(Scored([], *self.frame_scores(waves), waves), nbest, True)

    @cached_property
    def aligner(self) -> "Aligner":
        from asrkit.alignment.forced import Aligner, Refiner

        return Aligner(self.model, self.language, Refiner(**self.refinement) if self.refinement else None)

    def align(
        self, audio: Audio, text: str = "", phones: str | Sequence[str] = (), sample_rate: int | None = None
    ) -> Alignment:
        """Where the words of `text`, or these phones, lie in a file or in samples."""
        from asrkit.aligning import align_audio

        u = Utterance("", "", text, phones=tuple(phones.split() if isinstance(phones, str) else phones))
        rate = self.model.sample_rate
        if isinstance(audio, Tensor | np.ndarray):
            wave = self._wave(audio, sample_rate)
            return align_audio(self, u, partial(_cut, wave, rate), len(wave) / rate)
        u = replace(u, audio=str(Path(audio).expanduser()))
        return align_audio(self, u, partial(read_part, u, rate), audio_seconds(u.audio))

    def scored(
        self, utterances: Sequence[Utterance], errors: dict[int, Any], transform: bool = True
    ) -> Iterator[Scored]:
        """Frame scores in batches of similar length. Utterances that cannot be read go into `errors` by index.

        A model that adapts to speakers does so on all of each speaker's utterances here, with fMLLR if `transform`.
        """
        rate, by_speaker = self.model.sample_rate, defaultdict(list)
        for utterance in utterances if self._adapts or any(u.warp for u in utterances) else ():
            by_speaker[utterance.speaker].append(utterance)

        @cache
        def adapted(name: str) -> Speaker:
            return self._adapt(read_some(by_speaker[name], rate, speakers.SECONDS), transform, by_speaker[name][0].warp)

        for indices, waves in read_batches(utterances, rate, self._batch_seconds, errors):
            own = zip([utterances[index] for index in indices] if by_speaker else [], waves)
            known = [adapted(u.speaker) if u.speaker else self._adapt([wave], transform, u.warp) for u, wave in own]
            yield Scored(indices, *self.frame_scores(waves, known), waves)

    @torch.no_grad()
    def frame_scores(
        self, waves: Sequence[Tensor], known: Sequence[Speaker] = (), transform: bool = True
    ) -> tuple[Tensor, Tensor]:
        """(B, T, V) natural-log scores and (B,) frame counts. Unless `known`, each wave is its own speaker."""
        model, (batch, lengths) = self.model.eval(), (x.to(self.model.device) for x in pad(waves))
        known = known or [self._adapt([wave], transform) for wave in waves if self._adapts]
        warps = speakers.warps_of([speaker.warp for speaker in known])
        if not speakers.needs_speakers(model):
            with torch.autocast(model.device.type, torch.bfloat16) if self.half else nullcontext():
                return model(batch, lengths, warps)
        raw, lengths = model.frontend.unnormalized(batch, lengths, warps)
        return speakers.scores(model, raw, lengths, known)

    @property
    def _adapts(self) -> bool:
        return self.vtln or speakers.needs_speakers(self.model)

    def _adapt(self, waves: Sequence[Tensor], transform: bool, warp: float | None = None) -> Speaker:
        warp = warp or (self.tracts.warp(waves) if self.vtln and self.tracts else None)
        return speakers.adapt(self.model.eval(), waves, self._recognised_graphs if transform else None, warp)

    def _recognised_graphs(self, scores: Tensor, lengths: Tensor) -> "Graph":
        from asrkit.graphs import hmm

        network = hmm.phone_network if gives_phones(self.settings, self.language) else hmm.word_network
        found = [network(best.text.split(), self.language) for best, *_ in self.search()(scores, lengths)]
        return self.model.head.graphs(found)

    def _decode(self, batch: Scored, nbest: int, times: bool) -> list[list[Hypothesis]]:
        ranked = self.search(nbest)(batch.scores, batch.lengths)
        if times and kind_of(self.model.head) == Kind.CTC:
            from asrkit.decoding.times import add_times

            seconds = [len(wave) / self.model.sample_rate for wave in batch.waves]
            for rank in range(max(map(len, ranked))):
                hypotheses = [found[min(rank, len(found) - 1)] for found in ranked]
                add_times(hypotheses, batch.scores, batch.lengths, seconds, self.language.tokenizer, self.model.clock)
        return ranked

    def search(self, nbest: int = 1) -> Search:
        if nbest not in self._searches:
            self._searches[nbest] = build_search(self.settings, self.language, self.model, nbest)
        return self._searches[nbest]

    def _wave(self, audio: Tensor | np.ndarray, sample_rate: int | None) -> Tensor:
        wave = torch.as_tensor(audio).detach().cpu()
        if wave.ndim != 1 or not len(wave) or not wave.is_floating_point() or not wave.isfinite().all():
            raise ValueError(
                f"Give mono audio as finite floats in one dimension, not {wave.dtype} {tuple(wave.shape)}."
            )
        return resample(wave.float(), sample_rate or self.model.sample_rate, self.model.sample_rate)

    def state(self) -> dict[str, Any]:
        description = {"model": self.model.config, "language": self.language.state(), "search": asdict(self.settings)}
        adaptation = {"refinement": self.refinement, "tracts": self.tracts and vars(self.tracts), "vtln": self.vtln}
        return checkpoint.packed(description | adaptation, self.model.state_dict())

    def save(self, path: StrPath) -> None:
        checkpoint.write(self.state(), path)


def _cut(wave: Tensor, rate: int, start: float, end: float) -> Tensor:
    return wave[round(start * rate) : round(end * rate)]


def _measured(u: Utterance) -> Utterance:
    """With its true duration. A fault is left for the reading of the audio to report."""
    with suppress(OSError, ValueError):
        return replace(u, duration=seconds_of(u))
    return replace(u, duration=None)
