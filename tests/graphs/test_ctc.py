import math

import pytest
import torch
import torch.nn.functional as F
from helpers import labellings
from torchaudio.functional import forced_align

import asrkit


def batch(size=6, frames=60, vocabulary=9, longest=20, dtype=torch.float32):
    lengths, counts = torch.randint(2 * longest, frames + 1, (size,)), torch.randint(longest + 1, (size,))
    return (
        torch.randn(frames, size, vocabulary, dtype=dtype),
        torch.randint(1, vocabulary, (size, longest)),
        lengths,
        counts,
    )


def through_softmax(function, logits, *arguments, **options):
    logits = logits.clone().requires_grad_()
    loss = function(logits.log_softmax(-1), *arguments, **options)
    return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0]


def test_the_loss_sums_over_every_alignment():
    scores = torch.randn(5, 3, dtype=torch.float64)
    for labels, expected in labellings(scores).items():
        loss = asrkit.ctc_loss(scores, torch.tensor(labels, dtype=torch.long), 5, len(labels), reduction="sum")
        assert loss.item() == pytest.approx(-expected)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("concatenated", [False, True])
def test_the_loss_and_gradient_are_torchs(reduction, concatenated):
    logits, targets, lengths, counts = batch(dtype=torch.float64)
    targets = torch.cat([row[:n] for row, n in zip(targets, counts)]) if concatenated else targets
    ours, theirs = (
        through_softmax(f, logits, targets, lengths, counts, reduction=reduction) for f in (asrkit.ctc_loss, F.ctc_loss)
    )
    torch.testing.assert_close(ours, theirs)


def test_the_blank_may_be_last():
    logits, targets, lengths, counts = batch(dtype=torch.float64)
    ours, theirs = (through_softmax(f, logits, targets - 1, lengths, counts, 8) for f in (asrkit.ctc_loss, F.ctc_loss))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("frames, lead", [(1000, 0), (3000, 14)])
def test_float32_stays_close_to_float64_when_blank_dominates(frames, lead):
    logits, targets, lengths, counts = batch(2, frames, 40, frames // 5)
    logits[..., 0] += lead
    loss, gradient = through_softmax(asrkit.ctc_loss, logits, targets, lengths, counts, reduction="none")
    true_loss, true_gradient = through_softmax(F.ctc_loss, logits.double(), targets, lengths, counts, reduction="none")
    assert ((loss - true_loss) / true_loss).abs().max() < 1e-5
    assert (gradient - true_gradient).abs().max() < 1e-4


def test_the_gradient_is_true_for_scores_that_are_not_normalised():
    scores = torch.randn(1, 1, 3, requires_grad=True)
    asrkit.ctc_loss(scores, torch.tensor([[1]]), [1], [1], reduction="sum").backward()
    torch.testing.assert_close(scores.grad.flatten(), torch.tensor([0.0, -1, 0]))
    scores, *rest = batch(2, 8, 4, 3, torch.float64)
    assert torch.autograd.gradcheck(lambda x: asrkit.ctc_loss(x, *rest), scores.requires_grad_())


def test_a_target_that_cannot_fit_spoils_nothing_else():
    scores = torch.full((3, 2, 3), -math.log(3), requires_grad=True)
    arguments = scores, torch.ones(2, 2, dtype=torch.long), [2, 3], [2, 2]
    assert asrkit.ctc_loss(*arguments, reduction="none").tolist() == pytest.approx([math.inf, 3 * math.log(3)])
    asrkit.ctc_loss(*arguments, zero_infinity=True).backward()
    assert not scores.grad[:, 0].any() and scores.grad[:, 1].any() and scores.grad.isfinite().all()


def test_padding_is_never_read_but_a_nan_inside_shows():
    scores, targets, lengths, counts = batch()
    clean = asrkit.ctc_loss(scores, targets, lengths, counts, reduction="none")
    scores[torch.arange(60)[:, None] >= lengths] = torch.nan
    targets[torch.arange(20) >= counts[:, None]] = -7
    scores[3, 0] = torch.nan
    dirty = asrkit.ctc_loss(scores, targets, lengths, counts, reduction="none")
    assert dirty[0].isnan() and torch.equal(dirty[1:], clean[1:])


@pytest.mark.parametrize(
    "targets, frames, cause", [([[0]], 4, "not the blank"), ([[3]], 4, "0 to 2"), ([[1]], 5, "4 frames")]
)
def test_bad_arguments_are_refused(targets, frames, cause):
    with pytest.raises(ValueError, match=cause):
        asrkit.ctc_loss(torch.zeros(4, 1, 3), torch.tensor(targets), [frames], [1])


def test_forced_alignment_is_torchaudios():
    logits, targets, lengths, counts = batch()
    scores, counts = logits.transpose(0, 1).log_softmax(-1), counts.clamp(min=1)
    labels, chances = asrkit.forced_align(scores, targets, lengths, counts)
    for b, (frames, count) in enumerate(zip(lengths, counts)):
        expected = forced_align(scores[b : b + 1, :frames].contiguous(), targets[b : b + 1, :count].contiguous())
        torch.testing.assert_close((labels[b : b + 1, :frames], chances[b : b + 1, :frames]), expected)
    with pytest.raises(ValueError, match="No path fits row 0"):
        asrkit.forced_align(scores[:1, :2], torch.tensor([[1, 1]]))
