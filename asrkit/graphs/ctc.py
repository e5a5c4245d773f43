"""Connectionist temporal classification (Graves, Fernández, Gomez and Schmidhuber, 2006) as a chain."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrkit.files import some
from asrkit.frames import valid_mask
from asrkit.graphs.chain import Chain
from asrkit.graphs.graph import Graph
from asrkit.graphs.hmm import EDGE, Network
from asrkit.graphs.sweeps import best_path, total_score

Lengths = Tensor | Sequence[int] | int


def ctc_chain(targets: Tensor, target_lengths: Tensor, blank: int = 0) -> Chain:
    """The chain `blank y1 blank y2 ... blank` for each row of (B, U) targets. The padding may hold anything."""
    batch, longest = targets.shape
    outputs = targets.new_full((batch, 2 * longest + 1), blank, dtype=torch.int32)
    outputs[:, 1::2] = torch.where(valid_mask(target_lengths, longest), targets, blank)
    # A path may skip the first blank, the last one, and any blank between two different labels.
    skips = torch.zeros(batch, 2 * longest + 2, dtype=torch.bool, device=targets.device)
    skips[:, 3:-1:2] = targets[:, 1:] != targets[:, :-1]
    skips[:, 1] = True
    sizes = 2 * target_lengths + 1
    weights = torch.zeros(batch, 3, 2 * longest + 2, device=targets.device)
    weights[:, 2].masked_fill_(~skips.scatter_(1, sizes[:, None], True), -torch.inf)
    return Chain(outputs, weights, sizes)


def ctc_graph(network: Network, nodes: list[int]) -> Graph:
    """Each token with a blank after it, and a blank first. `nodes` gains each state's node, or `EDGE` for a blank."""
    outputs = [0, *(output for token in network.phones for output in (token, 0))]
    nodes += [EDGE, *(node for index in range(len(network.phones)) for node in (index, EDGE))]
    arcs = [(s, s, 0.0) for s in range(len(outputs))] + [(s, s + 1, 0.0) for s in range(1, len(outputs), 2)]
    for source, target, weight in network.links:
        arcs.append((2 * source + 2, 2 * target + 1, weight))
        if source != EDGE and network.phones[source] != network.phones[target]:
            arcs.append((2 * source + 1, 2 * target + 1, weight))
    initial = {0: 0.0} | {2 * target + 1: weight for source, target, weight in network.links if source == EDGE}
    final = {2 * node + k: weight for node, weight in network.ends.items() for k in (1, 2) if 2 * node + k >= 0}
    return Graph.of(outputs, arcs, initial, final)


def frames_needed(target: Sequence[object]) -> int:
    """A label takes a frame, and a repeated label needs a blank before it."""
    return len(target) + sum(map(operator.eq, target, target[1:]))


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The CTC loss, with the arguments of `torch.nn.functional.ctc_loss`.

    Unlike torch's, the gradient is the true gradient of `log_probs`, so they need not be normalised. Behind a
    `log_softmax` the two agree. A target that cannot fit its frames has an infinite loss and a zero gradient.

    Args:
        log_probs: (T, B, V) natural-log scores, or (T, V) for one utterance.
        targets: (B, U) padded labels, or all the labels in one row.
    """
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be none, mean or sum, not {reduction!r}.")
    batched = log_probs.ndim != 2
    scores = log_probs.transpose(0, 1) if batched else log_probs[None]
    chain, lengths = _checked_chain(scores, targets, input_lengths, target_lengths, blank)
    losses = -total_score(chain, scores, lengths)
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "none":
        return losses if batched else losses[0]
    return losses.sum() if reduction == "sum" else (losses / (chain.sizes // 2).clamp(min=1)).mean()


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """The best CTC path, with the arguments and result of `torchaudio.functional.forced_align` for any batch size.

    Args:
        log_probs: (B, T, V) natural-log scores.
        targets: (B, U) padded labels.

    Returns:
        (B, T) labels and (B, T) log scores, one for each frame. The padding holds blanks and zeros.
    """
    if log_probs.ndim != 3 or targets.ndim != 2:
        raise ValueError("forced_align takes (B, T, V) scores and (B, U) targets.")
    input_lengths = [log_probs.shape[1]] * len(log_probs) if input_lengths is None else input_lengths
    target_lengths = [targets.shape[1]] * len(targets) if target_lengths is None else target_lengths
    chain, lengths = _checked_chain(log_probs, targets, input_lengths, target_lengths, blank)
    totals, states = best_path(chain, log_probs, lengths)
    if failed := (~totals.isfinite()).nonzero().flatten().tolist():
        raise ValueError(
            f"No path fits row {some(map(str, failed))} of the batch: each label needs a frame with a finite score, "
            "and a repeated label needs two."
        )
    labels = chain.outputs.gather(1, states.clamp(min=0))  # State 0 is a blank.
    scores = log_probs.gather(2, labels[..., None].long())[..., 0].masked_fill(states < 0, 0)
    return labels.to(targets.dtype), scores


def _checked_chain(
    scores: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int
) -> tuple[Chain, Tensor]:
    """Check a caller's arguments, since the kernels do not check their indices."""
    if scores.ndim != 3 or not scores.is_floating_point():
        raise ValueError(f"log_probs must be floats with three dimensions, not {scores.dtype} {tuple(scores.shape)}.")
    batch, frames, vocabulary = scores.shape
    lengths, counts = (torch.as_tensor(x, dtype=torch.long).reshape(-1) for x in (input_lengths, target_lengths))
    if not len(lengths) == len(counts) == batch:
        raise ValueError(f"A batch of {batch} needs as many input and target lengths: {len(lengths)}, {len(counts)}.")
    if not 0 <= blank < vocabulary:
        raise ValueError(f"blank is {blank}, but there are {vocabulary} outputs.")
    if targets.ndim == 1 and batch == 1:
        targets = targets[None]
    elif targets.ndim == 1:
        if counts.sum() != len(targets) or counts.min() < 0:
            raise ValueError(f"target_lengths must add up to the {len(targets)} concatenated targets.")
        targets = pad_sequence(list(targets.split(counts.tolist())), batch_first=True)
    if targets.ndim != 2 or len(targets) != batch:
        raise ValueError(f"A batch of {batch} needs as many rows of targets, not {tuple(targets.shape)}.")
    labels = valid_mask(counts.to(targets.device), targets.shape[1])
    faults = {
        f"input_lengths must lie between 0 and the {frames} frames.": (lengths < 0) | (lengths > frames),
        f"target_lengths must lie between 0 and {targets.shape[1]}.": (counts < 0) | (counts > targets.shape[1]),
        f"Targets must be labels from 0 to {vocabulary - 1}, and not the blank ({blank}).": (
            labels & ((targets < 0) | (targets >= vocabulary) | (targets == blank))
        ),
    }
    for message, fault in faults.items():
        if fault.any():
            raise ValueError(message)
    return ctc_chain(targets.to(scores.device), counts.to(scores.device), blank), lengths.to(scores.device)
