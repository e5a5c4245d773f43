"""asrkit.ctc_loss and asrkit.forced_align on the CPU, against torch and torchaudio."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
import torch.nn.functional as F
import torchaudio
from common import header, measure, ratio, row, threads
from torch import Tensor

import asrkit


def problem(batch: int, frames: int, size: int, lead: float = 0, device: str = "cpu") -> tuple[Tensor, ...]:
    """(T, B, V) log probabilities with blank `lead` nats ahead, and ragged targets of a label for five frames."""
    logits = torch.randn(frames, batch, size, device=device)
    logits[..., 0] += lead
    lengths = torch.linspace(frames, 0.7 * frames, batch).long()
    return logits.log_softmax(-1), torch.randint(1, size, (batch, frames // 5), device=device), lengths, lengths // 5


def step(function: Callable[..., Tensor], scores: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    scores = scores.detach().requires_grad_()
    losses = function(scores, *rest, reduction="none")
    return losses.detach(), torch.autograd.grad(losses.sum(), scores)[0]


def errors(result: tuple[Tensor, Tensor], scores: Tensor, *rest: Tensor) -> str:
    """Of the loss and of the gradient at the logits, against torch in float64."""
    losses, gradient = step(F.ctc_loss, scores.double(), *rest)
    difference = result[1] - gradient
    difference -= scores.exp() * difference.sum(-1, keepdim=True)
    return f"{(result[0] / losses - 1).abs().max():.0e}, {difference.abs().max():.0e}"


def one_by_one(scores: Tensor, targets: Tensor, lengths: Tensor, counts: Tensor, workers: int) -> list:
    def align(b: int) -> tuple[Tensor, Tensor]:
        return torchaudio.functional.forced_align(scores[b : b + 1, : lengths[b]], targets[b : b + 1, : counts[b]])

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(align, range(len(scores))))


def main() -> None:
    header("Batch, frames, tokens", "Blank ahead", "asrkit", "torch", "Ratio", "Errors: loss, gradient")
    cases = [
        (32, frames, size, lead)
        for frames, size in ((300, 40), (1000, 40), (300, 1024), (1000, 1024))
        for lead in (0, 8)
    ]
    for *sizes, lead in [(8, 100, 30, 0), (16, 300, 62, 8), *cases, (8, 3000, 40, 14)]:
        inputs = problem(*sizes, lead)
        ours, theirs = (measure(partial(step, f, *inputs), 0.5) for f in (asrkit.ctc_loss, F.ctc_loss))
        row(", ".join(map(str, sizes)), lead, ours, theirs, ratio(ours, theirs), errors(ours.result, *inputs))
    header("Batch, frames, tokens", "asrkit.forced_align", "torchaudio", "Ratio", "Least gain in path score")
    for sizes in ((32, 300, 40), (32, 1000, 40)):
        scores, *rest = problem(*sizes)
        inputs = scores.transpose(0, 1).contiguous(), *rest
        ours = measure(partial(asrkit.forced_align, *inputs), 0.5)
        theirs = min(measure(partial(one_by_one, *inputs, workers), 0.5) for workers in {1, threads()})
        gain = min(a.double().sum() - b.double().sum() for a, (_, b) in zip(ours.result[1], theirs.result))
        row(", ".join(map(str, sizes)), ours, theirs, ratio(ours, theirs), f"{gain:.1g}")


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
