"""wav2vec 2.0 (Baevski and others, 2020), HuBERT and WavLM, with the transformer of Hugging Face's library."""

import math
from functools import cached_property
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.encoders.pretrained import Pretrained
from asrkit.frames import valid_mask, zero_padding

BLOCK = 50  # Output frames that a CPU convolves at a time, so that the wide first layers stay in its cache.


class Wav2Vec2(Pretrained):
    """(B, samples, 1) -> (B, T, hidden_size), 50 frames a second. The arguments are those of `Pretrained`.

    The convolutions run here rather than in the library, whose group norm would take statistics from the padding.
    """

    kinds: ClassVar = {"wav2vec2": "Wav2Vec2", "hubert": "Hubert", "wavlm": "WavLM"}
    depth_key = "num_hidden_layers"

    @cached_property
    def subsampling(self) -> int:  # type: ignore[override]
        return math.prod(self.config.conv_stride)

    @cached_property
    def window(self) -> int:
        """The samples that one frame sees."""
        strides = self.config.conv_stride
        return 1 + sum((size - 1) * math.prod(strides[:i]) for i, size in enumerate(self.config.conv_kernel))

    @property
    def time_offset(self) -> float:
        """Input frames by which the output's times lie later than subsampling alone would put them."""
        return (self.window - self.subsampling) / 2

    def part(self, model: nn.Module) -> nn.Module:
        if getattr(self.config, "add_adapter", False):
            raise ValueError("Models with an adapter after the transformer are not supported.")
        return model

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths - self.window).clamp(min=0) // self.subsampling + 1

    def hidden(self, waves: Tensor, lengths: Tensor) -> tuple[list[Tensor], Tensor]:
        waves, lengths = F.pad(waves, (0, max(0, self.window - waves.shape[1]))), lengths.clamp(min=self.window)
        frames, outputs = self.output_lengths(lengths), list[Tensor]()
        x = self.net.feature_projection(self._convolved(waves, lengths))
        x = x[0] if isinstance(x, tuple) else x

        def keep(layer: nn.Module, inputs: tuple, output: Tensor | tuple) -> None:
            outputs.append(output[0] if isinstance(output, tuple) else output)

        hooks = [layer.register_forward_hook(keep) for layer in self.net.encoder.layers[:-1] if self.mix is not None]
        try:
            outputs.append(self.net.encoder(x.clone(), attention_mask=valid_mask(frames, x.shape[1]))[0])
        finally:
            for hook in hooks:
                hook.remove()
        return outputs, frames

    def _convolved(self, waves: Tensor, lengths: Tensor) -> Tensor:
        layers = self.net.feature_extractor.conv_layers
        first, bias = self._first_layer(waves, lengths)
        matrices = [layer.conv.weight.permute(2, 1, 0).flatten(0, 1) for layer in layers[1:]]

        def convolve(x: Tensor, rows: slice) -> Tensor:
            for depth, layer in enumerate(layers):
                size, stride = layer.conv.kernel_size[0], layer.conv.stride[0]
                if depth:  # With channels last, a convolution is one product of matrices.
                    x = F.linear(x.unfold(1, size, stride).mT.flatten(2), matrices[depth - 1].T, layer.conv.bias)
                else:
                    x = torch.baddbmm(bias[rows], x.unfold(1, size, stride), first[rows])
                x = layer.activation(layer.layer_norm(x) if self.config.feat_extract_norm == "layer" else x)
            return x

        if not waves.is_cpu:
            return convolve(waves, slice(None))
        step, rows = BLOCK * self.subsampling, []
        longest = (waves.shape[1] - self.window) // self.subsampling + 1
        for b, length in enumerate(lengths.tolist()):
            starts, wave = range(0, length - self.window + 1, step), waves[b : b + 1, :length]
            pieces = [wave[:, start : start + step + self.window - self.subsampling] for start in starts]
            row = torch.cat([convolve(piece, slice(b, b + 1)) for piece in pieces], 1)
            rows.append(F.pad(row, (0, 0, 0, longest - row.shape[1])))
        return torch.cat(rows)

    def _first_layer(self, waves: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Each utterance's (B, kernel, C) weights and (B, 1, C) bias, with any group norm folded in.

        The layer is linear, so its output's mean and variance follow from those of the few samples that it sees.
        """
        layer = self.net.feature_extractor.conv_layers[0]
        weight, size, stride = layer.conv.weight[:, 0].T, layer.conv.kernel_size[0], layer.conv.stride[0]
        if self.config.feat_extract_norm == "layer":
            bias = weight.new_zeros(weight.shape[1]) if layer.conv.bias is None else layer.conv.bias
            return weight.expand(len(waves), -1, -1), bias.expand(len(waves), 1, -1)
        counts = (lengths - size) // stride + 1
        with torch.autocast(waves.device.type, enabled=False):
            seen = zero_padding(waves.unfold(1, size, stride), counts).to(
                torch.float32 if waves.is_mps else torch.float64
            )
            mean = seen.sum(1, keepdim=True) / counts[:, None, None]
            covariance = seen.mT @ seen / counts[:, None, None] - mean.mT @ mean
            variance = ((covariance @ weight.to(seen.dtype)) * weight).sum(1, keepdim=True).clamp(min=0)
            weight = weight * (layer.layer_norm.weight * (variance + layer.layer_norm.eps).rsqrt().to(weight.dtype))
            return weight, layer.layer_norm.bias - mean.to(weight.dtype) @ weight
