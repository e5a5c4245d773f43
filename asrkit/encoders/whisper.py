"""The encoder of Whisper (Radford and others, 2022), on audio of any length."""

from functools import cached_property
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from asrkit.encoders.pretrained import Pretrained
from asrkit.frames import valid_mask, zero_padding

WINDOW, HOP = 400, 160


class Whisper(Pretrained):
    """(B, samples, 1) at 16 kHz, not normalised -> (B, T, d_model), 50 frames a second. See `Pretrained`.

    Whisper itself fills every input up to 30 seconds with silence. Here attention sees only the real frames, so a
    short utterance costs less, and a longer one is taken 30 seconds at a time.
    """

    kinds: ClassVar = {"whisper": "Whisper"}
    depth_key = "encoder_layers"
    subsampling = 2 * HOP
    time_offset = -HOP  # Its windows and convolutions are centred on their first sample.

    def part(self, model: Any) -> Any:
        return model.encoder

    @cached_property
    def _filters(self) -> Tensor:
        from torchaudio.functional import melscale_fbanks

        with torch.inference_mode(False):
            return melscale_fbanks(WINDOW // 2 + 1, 0, 8000, self.config.num_mel_bins, 16000, "slaney", "slaney")

    def log_mel(self, waves: Tensor, counts: Tensor) -> Tensor:
        """Whisper's own (B, T, mels) features, floored 80 dB below each utterance's peak."""
        with torch.autocast(waves.device.type, enabled=False):
            window, padded = torch.hann_window(WINDOW).to(waves), F.pad(waves, (0, WINDOW))
            spectra = torch.view_as_real(torch.stft(padded, WINDOW, HOP, window=window, return_complex=True))
            power = spectra[:, :, : -(-waves.shape[1] // HOP)].square().sum(-1).mT
            x = zero_padding(power @ self._filters.to(waves), counts).clamp(min=1e-10).log10()
        return zero_padding((x.maximum(x.amax((1, 2), keepdim=True) - 8) + 4) / 4, counts)

    def hidden(self, waves: Tensor, lengths: Tensor) -> tuple[list[Tensor], Tensor]:
        net, counts = self.net, (lengths + HOP - 1) // HOP
        x = zero_padding(F.gelu(net.conv1(self.log_mel(waves, counts).mT)).mT, counts)
        x, counts = F.gelu(net.conv2(x.mT)).mT, (counts + 1) // 2
        batch, frames, span = len(x), x.shape[1], min(x.shape[1], net.max_source_positions)
        x = F.pad(x, (0, 0, 0, -frames % span))
        unseen = ~valid_mask(counts, x.shape[1]).view(-1, 1, 1, span)
        x = x.reshape(-1, span, x.shape[2]) + net.embed_positions.weight[:span]
        bias, outputs = unseen * x.new_full((), -1e4), list[Tensor]()
        for layer in net.layers:
            x = layer(x, bias)
            outputs = [*outputs, x] if self.mix is not None else [x]
        outputs[-1] = net.layer_norm(x)
        return [y.view(batch, -1, y.shape[2])[:, :frames] for y in outputs], counts
