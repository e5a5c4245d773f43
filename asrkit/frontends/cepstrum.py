"""The real cepstrum, which parts a voice's envelope from its excitation, and the pitch that it shows (Noll, 1967)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.frames import zero_padding

PITCH_WINDOW = 0.05  # Seconds: three periods of a low voice.
HARMONICS_HZ = 2500.0  # Few harmonics stand clear above this.
DEPTH = 1e-3  # The spectrum is floored at this share of its mean, so that its holes do not drown the ripple.
VOICED = 0.5  # The least height of a voiced frame's peak, in nats of ripple.
QUIET = 5e-4  # The least energy of a voiced frame, over that of the loudest.
BLOCK = 2000


def log_power(frames: Tensor, size: int, floor: float = 1e-10) -> Tensor:
    """(..., size / 2 + 1) natural logs."""
    return (torch.view_as_real(torch.fft.rfft(frames, size)).square().sum(-1) + floor).log()


def real_cepstrum(frames: Tensor, size: int, floor: float = 1e-10) -> Tensor:
    """(..., size) the inverse transform of the log magnitude spectrum of windowed frames. Quefrency is in samples."""
    return torch.fft.irfft(log_power(frames, size, floor) / 2, size)


def lifter(cepstrum: Tensor, cutoff: int) -> tuple[Tensor, Tensor]:
    """The log power spectra of the quefrencies below `cutoff` and of the rest: the envelope and the excitation."""
    quefrencies = torch.arange(size := cepstrum.shape[-1], device=cepstrum.device)
    low = cepstrum * (quefrencies.minimum(size - quefrencies) < cutoff)
    return 2 * torch.fft.rfft(low).real, 2 * torch.fft.rfft(cepstrum - low).real


def _ripples(frames: Tensor, sample_rate: int, longest: int) -> tuple[Tensor, Tensor]:
    """The first `longest` quefrencies of the cepstrum of the band that holds the harmonics, and its energy."""
    size = 1 << (max(frames.shape[-1], 2 * longest) - 1).bit_length()
    frames = (frames - frames.mean(-1, keepdim=True)) * torch.hann_window(frames.shape[-1]).to(frames)
    bins = int(size * min(HARMONICS_HZ / sample_rate, 0.5))
    power = torch.view_as_real(torch.fft.rfft(frames, size)[..., :bins]).square().sum(-1)
    taper, energy = torch.linspace(0, math.pi / 2, bins).to(frames).cos(), power.mean(-1, keepdim=True)
    logs = (power + DEPTH * energy + 1e-9).log()
    smooth = F.avg_pool1d(logs, 2 * (reach := int(250 * size / sample_rate)) + 1, 1, reach, count_include_pad=False)
    return torch.fft.irfft((logs - smooth) * taper, size)[..., :longest] * (size / 2 / taper.sum()), energy[..., 0]


def pitch_track(
    waves: Tensor, counts: Tensor, sample_rate: int, size: int, hop: int, low_hz: float = 60.0, high_hz: float = 500.0
) -> tuple[Tensor, Tensor]:
    """(B, T) hertz, 0 where unvoiced, and the height of the cepstral peak. All is differentiable but the peak's choice.

    Args:
        waves, counts: (B, samples) with zeros in the padding, and each row's frames of `size` samples, `hop` apart.
    """
    if not 40 <= low_hz < high_hz <= sample_rate / 4:
        raise ValueError(f"low_hz={low_hz} and high_hz={high_hz} must rise within 40 to {sample_rate / 4:g} Hz.")
    width, low, high = round(PITCH_WINDOW * sample_rate), int(sample_rate / high_hz), math.ceil(sample_rate / low_hz)
    waves, margin = F.pad(waves, (0, max(0, size - waves.shape[1]))), (width - size) // 2
    frames = F.pad(waves, (margin, width - size - margin)).unfold(1, width, hop)
    parts = (_ripples(part, sample_rate, high + 2) for part in frames.split(max(1, BLOCK // len(frames)), 1))
    ripples, energy = (zero_padding(torch.cat(part, 1), counts) for part in zip(*parts))
    # A neighbour votes for any period near its own, since pitch glides.
    near = F.pad(F.max_pool1d(ripples.detach(), 2 * (sample_rate // 5000) + 1, 1, sample_rate // 5000), (0, 0, 2, 2))
    votes = ripples.detach() + 0.7 * (near[:, 1:-3] + near[:, 3:-1]) + 0.4 * (near[:, :-4] + near[:, 4:])
    is_peak = (ripples[..., low : high + 1] >= ripples[..., low - 1 : high]) & (
        ripples[..., low : high + 1] >= ripples[..., low + 1 :]
    )
    vote, peaks = (votes[..., low : high + 1] * is_peak).max(-1, keepdim=True)
    before, top, after = (ripples.gather(2, peaks + low + step)[..., 0] for step in (-1, 0, 1))
    periods = (
        peaks[..., 0] + low + ((after - before) / (2 * (2 * top - before - after)).clamp(min=1e-6)).clamp(-0.5, 0.5)
    )
    loud = energy > (QUIET * energy.amax(1, keepdim=True)).clamp(min=1e-7)
    voiced = (vote[..., 0] > 3.2 * VOICED) & (top > VOICED / 2) & loud & (counts[:, None] > 1)
    return torch.where(voiced, sample_rate / periods, 0), top


def cepstral_pitch(wave: Tensor, sample_rate: int = 16000, low_hz: float = 60.0, high_hz: float = 500.0) -> Tensor:
    """The pitch in Hz, or 0 where unvoiced, of (samples,) or (B, samples), for each frame that `LogMel()` gives."""
    wave = torch.as_tensor(wave)
    if wave.ndim not in (1, 2) or not wave.is_floating_point():
        raise ValueError(f"Give (samples,) or (B, samples) floats, not {wave.dtype} {tuple(wave.shape)}.")
    waves = torch.atleast_2d(wave).to(torch.promote_types(wave.dtype, torch.float32))
    size, hop = sample_rate // 40, sample_rate // 100
    counts = torch.full((len(waves),), max(0, waves.shape[1] - size) // hop + 1, device=waves.device)
    hertz = pitch_track(waves, counts, sample_rate, size, hop, low_hz, high_hz)[0]
    return hertz if wave.ndim == 2 else hertz[0]
