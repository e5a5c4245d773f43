"""A model, its text side and its search: what `asrkit.load` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asrkit import checkpoint
from asrkit.data.audio import audio_seconds, read_audio, resample
from asrkit.data.batching import by_length, pad
from asrkit.decoding.search import Search, Settings, build_search, configure, gives_phones
from asrkit.files import StrPath
from asrkit.model import Model
from asrkit.records import Hypothesis, Utterance
from asrkit.scoring.errors import Scorer
from asrkit.text.language import Language

BATCH_SECONDS = 100.0
SORTED_AT_ONCE = 512  # Utterances. More would pad a little less, and hold back the first result for longer.
Audio = StrPath | Tensor | np.ndarray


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
        return self.recognize([self._wave(audio, sample_rate)], count)[0]

    def transcribe_all(
        self, utterances: Sequence[Utterance], nbest: int = 1, times: bool = False
    ) -> Iterator[list[Hypothesis] | Exception]:
        """Ranked hypotheses for each utterance in order, or the error that kept its audio from being read."""
        for first in range(0, len(utterances), SORTED_AT_ONCE):
            group = utterances[first : first + SORTED_AT_ONCE]
            results: dict[int, list[Hypothesis] | Exception] = {}
            for indices, waves in self.read_batches(group, results):
                results.update(zip(indices, self.recognize(waves, nbest, times)))
            yield from (results[index] for index in range(len(group)))

    def read_batches(
        self, utterances: Sequence[Utterance], errors: dict[int, Any]
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Indices and waves in batches of similar length. Utterances that cannot be read go into `errors`."""
        seconds = {}
        for index, u in enumerate(utterances):
            try:
                seconds[index] = u.duration or audio_seconds(u.audio, u.start, u.end)
            except (OSError, ValueError) as error:
                errors[index] = error
        readable = list(seconds)
        for batch in by_length(list(seconds.values()), BATCH_SECONDS):
            waves = {}
            for index in (readable[position] for position in batch):
                u = utterances[index]
                try:
                    waves[index] = read_audio(u.audio, self.model.sample_rate, u.start, u.end)
                except (OSError, ValueError) as error:
                    errors[index] = error
            if waves:
                yield list(waves), list(waves.values())

    @torch.no_grad()
    def frame_scores(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """(B, T, V) natural-log scores and (B,) frame counts for waves at the model's rate."""
        batch, lengths = pad(waves)
        return self.model.eval()(batch.to(self.device), lengths.to(self.device))

    def recognize(self, waves: Sequence[Tensor], nbest: int = 1, times: bool = True) -> list[list[Hypothesis]]:
        scores, lengths = self.frame_scores(waves)
        ranked = self.search(nbest)(scores, lengths)
        if times:
            from asrkit.decoding.times import add_times

            seconds = [len(wave) / self.model.sample_rate for wave in waves]
            for rank in range(max(map(len, ranked))):
                hypotheses = [found[min(rank, len(found) - 1)] for found in ranked]
                add_times(hypotheses, scores, lengths, seconds, self.language.tokenizer, self.model.clock)
        return ranked

    def search(self, nbest: int = 1) -> Search:
        if nbest not in self._searches:
            self._searches[nbest] = build_search(self.settings, self.language, nbest)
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
