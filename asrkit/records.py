"""The records that every layer shares. Times are in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Span:
    """A labelled stretch of audio, in seconds from the start of its utterance."""

    label: str
    start: float
    end: float
    confidence: float | None = None

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    def moved(self, seconds: float) -> "Span":
        return Span(self.label, self.start + seconds, self.end + seconds, self.confidence)


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or the part of it from `start` to `end`, with what the corpus knows about it.

    `text` is as the corpus wrote it, not normalised. `origin` is the file and line that messages should point to.
    `channel` counts from 0, and None means the mean of all. `warp` is the speaker's, if it is known already.
    """

    id: str
    audio: str
    text: str = ""
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None
    duration: float | None = None
    phones: tuple[str, ...] | None = None
    phone_spans: tuple[Span, ...] = ()
    word_spans: tuple[Span, ...] = ()
    extra: Mapping[str, Any] | None = None
    origin: str | None = None
    channel: int | None = None
    warp: float | None = None

    @property
    def name(self) -> str:
        return f"{self.id} ({self.origin})" if self.origin else self.id

    @property
    def seconds(self) -> float:
        return self.duration or 0.0


@dataclass(slots=True)
class Hypothesis:
    """One reading of an utterance. `score` is a natural log, and includes the weighted language model and bonus.

    A search fills `text`, `tokens` and `score`. The times in `words` and `token_spans` come from a `Recognizer`,
    which knows how frames map to seconds. Phones do not show where words end, so a search that turns them into
    words gives the number of tokens in each word as `word_sizes`.

    Attributes:
        acoustic, language: the two parts of the score, before any weight or bonus, from the searches that know them.
        note: why the reading is empty, or may not be the best.
    """

    text: str
    tokens: list[str]
    score: float
    words: list[Span] = field(default_factory=list)
    token_spans: list[Span] = field(default_factory=list)
    word_sizes: list[int] | None = None
    acoustic: float | None = None
    language: float | None = None
    note: str | None = None


@dataclass(slots=True)
class Alignment:
    """Where a transcript lies in its audio.

    Attributes:
        words: as they were typed, without pauses.
        phones: the model's phones or letters, or the phones that were given. Pauses that were not given are left out.
        unknown: words or phones that the model cannot say. They are timed by the sound around them.
        confidence: how well the whole transcript fits, from 0 to 1. `doubtful` says that it is probably wrong.
        note: why there are phones but no words.
    """

    words: list[Span]
    phones: list[Span]
    unknown: list[str] = field(default_factory=list)
    confidence: float = 1.0
    doubtful: bool = False
    note: str | None = None
