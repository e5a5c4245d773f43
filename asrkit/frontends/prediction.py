"""All-pole and pole-zero models of windowed frames. Polynomials are in 1 / z, and begin with 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.frontends.cepstrum import log_power

NOISE = 1e-9  # White noise of this share of the energy keeps the recursion stable, even for a pure tone.
RIDGE = 1e-11


def levinson(autocorrelation: Tensor) -> tuple[Tensor, Tensor]:
    """Levinson-Durbin: from (N, order + 1) lags, the prediction error filter and the (N,) error's energy."""
    lags = autocorrelation.T.contiguous()
    a, error = torch.ones_like(lags[:1]), lags[0]
    for order in range(1, len(lags)):
        reflection = (-(a.flip(0) * lags[1 : order + 1]).sum(0) / error).clamp(-1 + NOISE, 1 - NOISE)
        a = F.pad(a, (0, 0, 0, 1))
        a, error = a + reflection * a.flip(0), error * (1 - reflection.square())
    return a.T, error


def lpc(frames: Tensor, order: int, floor: float = 1e-10) -> tuple[Tensor, Tensor]:
    """By the autocorrelation method, in float64: the (N, order + 1) denominator and the (N,) squared gain."""
    size = 1 << (frames.shape[1] + order - 1).bit_length()
    lags = torch.fft.irfft(torch.view_as_real(torch.fft.rfft(frames.double(), size)).square().sum(-1), size)
    return levinson(torch.cat([lags[:, :1] * (1 + NOISE) + floor, lags[:, 1 : order + 1]], 1))


def arma(cepstrum: Tensor, poles: int, zeros: int, cutoff: int, iterations: int = 3) -> tuple[Tensor, Tensor]:
    """The numerator B and the denominator A that fit a real cepstrum below `cutoff`.

    Those quefrencies give a minimum-phase response H. As in Steiglitz and McBride (1965), each round minimises a
    weighted |A H - B|. The weight here is 1 / |B|, which makes the error relative, so dips count as much as peaks.
    """
    size, device = 1 << (4 * max(cutoff, poles, zeros) - 1).bit_length(), cepstrum.device
    logs = torch.fft.rfft(F.pad(2 * cepstrum[:, 1:cutoff].double(), (1, 0)), size)
    power = (2 * logs.real).exp()
    response, weights = torch.polar(power.sqrt(), logs.imag), power.rsqrt()
    # The unknowns are A and then -B. Each entry of their normal matrix is a lag of one of three correlations.
    delays = torch.cat([torch.arange(poles + 1), torch.arange(zeros + 1)])
    of_b = torch.arange(len(delays)) > poles
    lags = (delays - delays[:, None]) * (1 - 2 * of_b[:, None])
    places = (size * (of_b.long() + of_b[:, None]) + lags % size).to(device)
    free = delays.nonzero()[:, 0].to(device)
    for _ in range(iterations):
        correlations = torch.cat([torch.fft.irfft(x, size) for x in (weights * power, weights * response, weights)], 1)
        matrix, pull = (
            correlations[:, places[free][:, free]],
            correlations[:, places[free, poles + 1]] - correlations[:, places[free, 0]],
        )
        solution = torch.linalg.solve(matrix * (1 + RIDGE * torch.eye(len(free)).to(matrix)), pull)
        a, b = F.pad(solution[:, :poles], (1, 0), value=1), F.pad(-solution[:, poles:], (1, 0), value=1)
        weights = (-log_power(b, size, 1e-6)).exp()
    return b.to(cepstrum.dtype), a.to(cepstrum.dtype)
