"""What the searches share: checking their scores, and making their results."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from asrkit.records import Hypothesis
from asrkit.text.tokenizers import marks_words, spell_out


def joiner(tokens: Sequence[str], phones: bool | None) -> Callable[[Iterable[str]], str]:
    """How tokens become text. Unless told, those that mark no words and are not all single letters are phones."""
    if phones is None:
        phones = not marks_words(tokens) and any(len(token) > 1 for token in tokens[1:])
    return " ".join if phones else spell_out


def checked_lengths(log_probs: Tensor, lengths: Tensor | Sequence[int] | None, size: int) -> list[int]:
    if log_probs.ndim != 3 or log_probs.shape[2] != size:
        raise ValueError(f"The scores must be (B, T, {size}), a column for each token, not {tuple(log_probs.shape)}.")
    batch, frames, _ = log_probs.shape
    counts = [frames] * batch if lengths is None else torch.as_tensor(lengths).tolist()
    if len(counts) != batch or not all(0 <= count <= frames for count in counts):
        raise ValueError(f"Give {batch} lengths from 0 to {frames}.")
    return counts


def checked_scores(log_probs: Tensor, lengths: Tensor | Sequence[int] | None, size: int) -> list[np.ndarray]:
    """Each utterance's (T, V) scores on the host, in one copy for the batch."""
    log_probs = torch.as_tensor(log_probs).detach()
    counts = checked_lengths(log_probs, lengths, size)
    scores = log_probs.to("cpu", torch.promote_types(log_probs.dtype, torch.float32)).contiguous().numpy()
    rows = [row[:count] for row, count in zip(scores, counts)]
    for index, row in enumerate(rows):
        if not row.max(initial=0) < np.inf:
            raise ValueError(f"The scores of row {index} hold NaN or infinity.")
    return rows


def no_reading(seconds: float, pruned: float) -> Hypothesis:
    cause = f"{seconds:.2f} s of audio is too short for the words that are required"
    return Hypothesis("", [], -np.inf, note=cause + ", or the beam too narrow" * bool(pruned))
