"""What all frame-based front ends share: framing, deltas and normalisation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.frames import Clock, shifted, zero_padding
from asrkit.frontends.cepstrum import pitch_track
from asrkit.frontends.normalize import Normalizer

FULL_SCALE = 32768.0  # Kaldi and HTK work on the scale of 16-bit samples.
BLOCK = 1024  # Frames that a CPU takes at a time, so that the spectra stay in its cache.


class Frontend(nn.Module):
    """Cuts waves into frames as Kaldi does, and turns each into a vector. A subclass supplies `describe`.

    Args:
        static_dim: values that `describe` gives for a frame.
        window_ms, hop_ms: the length and spacing of frames. Only whole windows count, but there is at least one.
        window: `povey`, `hamming`, `hann` or `rectangular`.
        preemphasis: the `a` in `x[n] - a x[n - 1]`.
        remove_dc: subtract each frame's mean first.
        level: scale each utterance so that its loudest sample is at full scale.
        pitch: append the log of the cepstral pitch over 150 Hz, which is 0 where unvoiced, and the strength of voicing.
        deltas: 1 appends first differences, 2 second differences too.
        normalize: see `Normalizer`.
    """

    can_warp = False  # Whether `describe` also takes the warps of the utterances that its frames come from.
    window: Tensor

    def __init__(
        self,
        static_dim: int,
        sample_rate: int = 16000,
        window_ms: float = 25.0,
        hop_ms: float = 10.0,
        window: str = "povey",
        preemphasis: float = 0.97,
        remove_dc: bool = True,
        level: bool = False,
        pitch: bool = False,
        deltas: int = 0,
        normalize: str = "none",
    ) -> None:
        super().__init__()
        self.sample_rate, self.preemphasis, self.remove_dc, self.deltas = sample_rate, preemphasis, remove_dc, deltas
        self.level, self.pitch = level, pitch
        self.size, self.hop = int(sample_rate * window_ms / 1000), int(sample_rate * hop_ms / 1000)
        if not (2 <= self.size <= 16384 and self.hop >= 1):
            raise ValueError(f"window_ms={window_ms} must give 2 to 16,384 samples, and hop_ms={hop_ms} at least 1.")
        if deltas not in range(4):
            raise ValueError(f"deltas must be from 0 to 3, not {deltas!r}.")
        hann = torch.hann_window(self.size, periodic=False, dtype=torch.float64)
        windows = {"povey": hann**0.85, "hamming": 0.08 + 0.92 * hann, "hann": hann, "rectangular": hann**0}
        if window not in windows:
            raise ValueError(f"window must be one of {', '.join(windows)}, not {window!r}.")
        self.register_buffer("window", (FULL_SCALE * windows[window]).float(), persistent=False)
        self.output_dim = (static_dim + 2 * pitch) * (1 + deltas)
        self.normalizer = Normalizer(self.output_dim, normalize)
        self.clock = Clock(self.hop / sample_rate, (self.size - self.hop) / 2 / sample_rate)

    def describe(self, frames: Tensor) -> Tensor:
        """(N, size) raw frames to (N, static_dim). The frames are a copy that the method may not change."""
        raise NotImplementedError

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths - self.size).clamp(min=0) // self.hop + 1

    def forward(self, waves: Tensor, lengths: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, samples) in [-1, 1] to (B, T, output_dim) with zeros in the padding, and the (B,) frame counts.

        Args:
            warps: (B,) by how much each speaker's formants lie higher than they should, which is undone.
        """
        x, lengths = self.unnormalized(waves, lengths, warps)
        return self.normalizer(x, lengths), lengths

    def unnormalized(self, waves: Tensor, lengths: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if waves.ndim != 2 or lengths.shape != waves.shape[:1]:
            raise ValueError(f"Give (B, samples) and (B,), not {tuple(waves.shape)} and {tuple(lengths.shape)}.")
        if warps is not None and not (self.can_warp and warps.shape == lengths.shape):
            raise ValueError("Give one warp for each wave, and only to a front end that can warp.")
        lengths, warped = lengths.to(waves.device), [] if warps is None else [warps.to(waves.device)]
        counts = self.output_lengths(lengths)
        with torch.autocast(waves.device.type, enabled=False):
            waves = waves if waves.dtype == torch.float64 else waves.float()
            if self.level:
                waves = zero_padding(waves, lengths)
                waves = waves / waves.abs().amax(1, keepdim=True).clamp(min=1e-4)
            x = (self._by_blocks if waves.is_cpu else self._at_once)(waves, lengths, counts, *warped)
            if self.pitch:
                hertz, strength = pitch_track(
                    zero_padding(waves, lengths), counts, self.sample_rate, self.size, self.hop
                )
                x = torch.cat([x, torch.stack([torch.where(hertz > 0, hertz / 150, 1).log(), strength], -1)], -1)
            orders = [x]
            for _ in range(self.deltas):
                orders.append(zero_padding(differences(orders[-1], counts), counts))
        return torch.cat(orders, -1) if self.deltas else x, counts

    def framed(self, waves: Tensor) -> Tensor:
        if waves.shape[-1] < self.size:
            waves = F.pad(waves, (0, self.size - waves.shape[-1]))
        return waves.unfold(-1, self.size, self.hop)

    def _at_once(self, waves: Tensor, lengths: Tensor, counts: Tensor, *warps: Tensor) -> Tensor:
        frames = self.framed(zero_padding(waves, lengths))
        return zero_padding(self.describe(frames.flatten(0, 1), *warps).unflatten(0, frames.shape[:2]), counts)

    def _by_blocks(self, waves: Tensor, lengths: Tensor, counts: Tensor, *warps: Tensor) -> Tensor:
        """The same result without touching the padding. It reads the lengths, which would stall a GPU."""
        described, pending, waiting = [], list[Tensor](), 0
        for wave, length, *warp in zip(waves, lengths.tolist(), *(x[:, None] for x in warps)):
            for piece in self.framed(wave[:length]).split(BLOCK):
                if warp:  # Utterances with their own filters cannot share a block.
                    described.append(self.describe(piece, *warp))
                    continue
                if waiting + len(piece) > BLOCK:
                    described.append(self.describe(torch.cat(pending)))
                    pending, waiting = [], 0
                pending.append(piece)
                waiting += len(piece)
        described += [self.describe(torch.cat(pending))] if pending else []
        longest = max(waves.shape[1] - self.size, 0) // self.hop + 1
        x = described[0].new_zeros(len(waves) * longest, described[0].shape[1])
        places = (torch.arange(longest) < counts[:, None]).flatten().nonzero()[:, 0]
        return x.index_copy_(0, places, torch.cat(described)).view(len(waves), longest, -1)

    def windowed(self, frames: Tensor, width: int) -> Tensor:
        """Frames without their mean, pre-emphasised, windowed, on the 16-bit scale and padded with zeros to `width`."""
        a, out = self.preemphasis, frames.new_zeros(len(frames), width)
        body = out[:, : self.size]
        body.copy_(frames)
        body[:, 1:].sub_(frames[:, :-1], alpha=a)
        body[:, :1].sub_(frames[:, :1], alpha=a)
        if self.remove_dc:
            body.sub_(frames.mean(-1, keepdim=True), alpha=1 - a)
        body.mul_(self.window)
        return out


def differences(x: Tensor, lengths: Tensor) -> Tensor:
    """The slope of a line through five frames of (B, T, D). Each row repeats its own end frames."""
    near, far = (shifted(x, lengths, n) - shifted(x, lengths, -n) for n in (1, 2))
    return (near + 2 * far) / 10
