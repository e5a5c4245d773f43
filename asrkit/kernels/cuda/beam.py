"""CTC prefix beam search without a language model in Triton: one program an utterance, its beam in registers.

A prefix is known by a 64-bit hash of its tokens. Each frame has a lane for every prefix as it stands, and one for each
pair of a prefix and a token that could reach the beam. With both in falling order, that is only where
`(prefix + 1) * token <= beam`, since otherwise a whole beam of other pairs is at least as likely.
"""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

WIDEST = 32  # Ranking compares all pairs of lanes. A wider beam goes to the CPU.


@triton.jit
def _hashed(code, token):
    code = (code + token.to(tl.uint64)) * 0x2545F4914F6CDD1D
    return (code ^ (code >> 29)) * 0x5851F42D4C957F2D + 1


@triton.jit(do_not_specialize=["row_step", "frame_step", "frames", "choices", "beam"])
def beam_kernel(
    scores, row_step, frame_step, lengths, top_scores, top_tokens, pairs, trail, totals, counts, paths,
    frames, choices, beam, margin, WIDTH: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    b, slot, lane = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH), tl.arange(0, LANES)
    length, source, choice = tl.load(lengths + b), tl.load(pairs + lane), tl.load(pairs + LANES + lane)
    stays, extends = lane < beam, choice >= 0
    blank, label = tl.where(slot == 0, 1.0, 0.0), tl.zeros((WIDTH,), tl.float32)
    last, count = tl.zeros((WIDTH,), tl.int32), tl.zeros((WIDTH,), tl.int32)
    code, parent = tl.full((WIDTH,), 1, tl.uint64), tl.zeros((WIDTH,), tl.uint64)
    log_scale = tl.zeros((), tl.float64)
    for t in range(length):
        row, tops = scores + b * row_step + t * frame_step, (b * frames + t) * choices
        peak = tl.maximum(tl.load(row), tl.load(top_scores + tops), tl.PropagateNan.ALL)
        total = blank + label
        # A prefix that stays takes what its parent sends, if that is in the beam.
        sent = tl.where(last[:, None] == last[None, :], blank[None, :], total[None, :])
        label += tl.sum(tl.where(parent[:, None] == code[None, :], sent, 0.0), 1)
        kept_blank, kept_label = total * tl.exp(tl.load(row) - peak), label * tl.exp(tl.load(row + last) - peak)

        token = tl.load(top_tokens + tops + choice, extends, -1).to(tl.int32) + 1
        mass = tl.where(tl.gather(last, source, 0) == token, tl.gather(blank, source, 0), tl.gather(total, source, 0))
        mass *= tl.exp(tl.load(top_scores + tops + choice, extends, float("-inf")) - peak)
        longer = _hashed(tl.gather(code, source, 0), token)
        known = tl.max(((longer[:, None] == code[None, :]) & (total[None, :] > 0)).to(tl.int32), 1)
        mass = tl.where(stays, tl.gather(kept_blank + kept_label, source, 0), tl.where(known == 1, 0.0, mass))
        mass = tl.where(mass > 0, mass, 0.0)

        ahead = (mass[None, :] > mass[:, None]) | ((mass[None, :] == mass[:, None]) & (lane[None, :] < lane[:, None]))
        chosen = tl.sum(tl.where(tl.sum(ahead.to(tl.int32), 1)[None, :] == slot[:, None], lane[None, :], 0), 1)
        best, total = tl.max(mass, 0), tl.gather(mass, chosen, 0)
        origin, added = tl.gather(source, chosen, 0), tl.gather(token, chosen, 0)
        alive, grown, old = (slot < beam) & (total > best * margin), added > 0, tl.gather(code, origin, 0)
        blank = tl.where(alive & ~grown, tl.gather(kept_blank, origin, 0) / best, 0.0)
        label = tl.where(alive, tl.where(grown, total, tl.gather(kept_label, origin, 0)) / best, 0.0)
        parent = tl.where(alive, tl.where(grown, old, tl.gather(parent, origin, 0)), 0).to(tl.uint64)
        code = tl.where(grown, tl.gather(longer, chosen, 0), old)
        last, count = tl.where(grown, added, tl.gather(last, origin, 0)), tl.gather(count, origin, 0) + grown
        log_scale += (peak + tl.log(best)).to(tl.float64)
        tl.store(trail + (b * frames + t) * WIDTH + slot, added * WIDTH + origin)
    tl.store(totals + b * WIDTH + slot, log_scale + tl.log(blank + label).to(tl.float64))
    tl.store(counts + b * WIDTH + slot, count)
    tl.debug_barrier()  # Each thread now reads what others wrote to the trail.
    place = slot
    for step in range(length):
        entry = tl.load(trail + (b * frames + length - 1 - step) * WIDTH + place)
        place, count = entry % WIDTH, count - (entry >= WIDTH).to(tl.int32)
        tl.store(paths + (b * WIDTH + slot) * frames + count, entry // WIDTH, entry >= WIDTH)


@lru_cache
def lanes(beam: int, choices: int, device: torch.device) -> Tensor:
    """(2, lanes) each lane's prefix, and the rank of its token or -1."""
    pairs = [(i, -1) for i in range(beam)]
    pairs += [(i, j) for i in range(beam) for j in range(choices) if (i + 1) * j <= beam]
    pairs += [(0, -1)] * (max(32, triton.next_power_of_2(len(pairs))) - len(pairs))
    return torch.tensor(pairs, dtype=torch.int32).T.contiguous().to(device)


def beam_search(scores: Tensor, lengths: Tensor, beam: int, margin: float) -> tuple[Tensor, Tensor, Tensor]:
    """On the host, best first: (B, N) scores, minus infinity for unused places, (B, N) lengths and (B, N, U) tokens."""
    scores = scores if scores.stride(2) == 1 else scores.contiguous()
    (batch, frames, size), width = scores.shape, max(4, triton.next_power_of_2(beam))
    choices = min(size - 1, beam + 1)
    top_scores, top_tokens = (x.contiguous() for x in scores[..., 1:].topk(choices))
    pairs, totals = lanes(beam, choices, scores.device), scores.new_empty(batch, width, dtype=torch.float64)
    trail, counts, paths = (pairs.new_empty(batch, *s) for s in ((frames, width), (width,), (width, frames)))
    with torch.cuda.device_of(scores):
        beam_kernel[(batch,)](
            *(scores, *scores.stride()[:2], lengths, top_scores, top_tokens, pairs, trail, totals, counts, paths),
            *(frames, choices, beam, margin, width, pairs.shape[1]),
            num_warps=max(1, pairs.shape[1] // 32),
        )
    counts = counts.cpu()
    return totals.cpu(), counts, paths[..., : int(counts.max())].cpu()
