"""The default corpus: random strings of words from the synthesiser, in noise. No speaker is in two splits."""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from asrkit.data.corpora.base import Corpus
from asrkit.data.formats import read_manifest
from asrkit.data.synthesis.language import LEXICON, SILENCE
from asrkit.records import Span

log = logging.getLogger(__name__)

EDITION = 1  # Raise this with any change to the sound, so that a folder from before is not reused.
SNR_DECIBELS = (8, 30)


def read_synthetic(root: Path, speakers: int = 80, utterances: int = 10) -> Corpus:
    """Make the corpus on first use. Train has `speakers`, dev and test a fifth as many, with `utterances` each."""
    if speakers < 1 or utterances < 1:
        raise ValueError("data.speakers and data.utterances must be at least 1.")
    folder = root / f"v{EDITION}-{speakers}x{utterances}"
    if not folder.is_dir():
        log.info(f"Synthesising the corpus in {folder}")
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".making-", dir=root) as scratch:
            _write_corpus(Path(scratch, "corpus"), speakers, utterances)
            try:
                Path(scratch, "corpus").rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process made the same corpus first.
                    raise
    train, dev, test = (read_manifest(folder / f"{split}.jsonl") for split in ("train", "dev", "test"))
    return Corpus(train, dev, test, lexicon=folder / "lexicon.txt")


def _write_corpus(folder: Path, speakers: int, utterances: int) -> None:
    from asrkit.data.synthesis.voice import SAMPLE_RATE, Voice, speak

    (folder / "audio").mkdir(parents=True)
    (folder / "lexicon.txt").write_text("".join(f"{word}\t{' '.join(ps)}\n" for word, ps in LEXICON.items()))
    for number, split in enumerate(("train", "dev", "test")):
        rows = []
        for index in range(speakers if split == "train" else max(1, speakers // 5)):
            rng = np.random.default_rng([EDITION, number, index])
            voice, speaker = Voice.random(rng), f"{split}{index:03d}"
            for take in range(utterances):
                words = rng.choice(list(LEXICON), rng.integers(2, 7)).tolist()
                phones, firsts = [SILENCE], []
                for position, word in enumerate(words):
                    firsts.append(len(phones))
                    phones += [*LEXICON[word], *[SILENCE] * (position == len(words) - 1 or rng.random() < 0.25)]
                wave, spans = speak(phones, voice, rng)
                audio = f"audio/{speaker}-{take:02d}.wav"
                soundfile.write(folder / audio, _recorded(wave, rng), SAMPLE_RATE, "PCM_16")
                labels = _labels(words, firsts, spans)
                rows.append({"audio": audio, "speaker": speaker, **labels, "pitch": voice.pitch, "warp": voice.warp})
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _recorded(wave: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Through a microphone with its own tilt, noise and gain."""
    wave = np.convolve(wave, [1, rng.uniform(-0.5, 0.5)], "same")
    noise = np.convolve(rng.normal(size=len(wave)), rng.uniform(0.3, 0.9) ** np.arange(24), "same")
    wave += noise * wave.std() / noise.std() * 10 ** (-rng.uniform(*SNR_DECIBELS) / 20)
    return wave * rng.uniform(0.1, 0.9) / np.abs(wave).max()


def _labels(words: list[str], firsts: list[int], spans: list[Span]) -> dict[str, Any]:
    return {
        "text": " ".join(words),
        "phones": " ".join(span.label for span in spans),
        "duration": spans[-1].end,
        "phone_spans": [(span.label, span.start, span.end) for span in spans],
        "word_spans": [(w, spans[i].start, spans[i + len(LEXICON[w]) - 1].end) for w, i in zip(words, firsts)],
    }
