"""A bidirectional LSTM that runs on padded batches, several times faster on a CPU than on packed ones."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from asrkit.encoders.layers import Dropout, Subsampler
from asrkit.frames import zero_padding
from asrkit.kernels.threads import map_threads


class _SideBySide(torch.autograd.Function):
    """Runs two LSTMs on a thread each. Their matrices are too small to be worth splitting between two threads."""

    @staticmethod
    def forward(ctx: Any, lstms: list[nn.LSTM], *inputs_then_weights: Tensor) -> tuple[Tensor, ...]:
        mixed, dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        inputs = [x.detach().requires_grad_() for x in inputs_then_weights[:2]]

        def run(side: int) -> Tensor:
            with torch.enable_grad(), torch.autocast("cpu", dtype, mixed, cache_enabled=False):
                return lstms[side](inputs[side])[0]

        outputs = map_threads(run, range(2), 2)
        ctx.sources = [[x, *lstm.parameters()] for x, lstm in zip(inputs, lstms)]
        ctx.save_for_backward(*outputs)  # Saved so that the inner graphs are freed with the outer one.
        return tuple(y.detach() for y in outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        outputs = ctx.saved_tensors
        first, second = map_threads(
            lambda side: torch.autograd.grad(outputs[side], ctx.sources[side], grads[side], retain_graph=True),
            range(2),
            2,
        )
        return None, first[0], second[0], *first[1:], *second[1:]


class Bidirectional(nn.Module):
    """One layer, (T, B, D) -> (T, B, 2 * hidden_dim). The input's padding must be finite; the output's is arbitrary.

    The backward LSTM reads each row reversed inside its own length, so in both directions the padding comes last.
    """

    def __init__(self, input_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.ahead, self.behind = nn.LSTM(input_dim, hidden_dim), nn.LSTM(input_dim, hidden_dim)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        frames, batch = x.shape[:2]
        t = torch.arange(frames, device=x.device)[:, None]
        mirror = (torch.where(t < lengths, lengths - 1 - t, t) * batch + torch.arange(batch, device=x.device)).flatten()
        reversed_x = _Reorder.apply(x, mirror)
        weights = list(self.parameters())
        learning = torch.is_grad_enabled() and all(weight.requires_grad for weight in weights)
        if learning and x.is_cpu and torch.get_num_threads() == 2:
            ahead, behind = _SideBySide.apply([self.ahead, self.behind], x, reversed_x, *weights)
        else:
            ahead, behind = self.ahead(x)[0], self.behind(reversed_x)[0]
        return torch.cat([ahead, _Reorder.apply(behind, mirror)], -1)


class _Reorder(torch.autograd.Function):
    """Reorders the frames of (T, B, D) by a permutation that is its own inverse, so the gradient needs no scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, order: Tensor) -> Tensor:
        ctx.save_for_backward(order)
        return x.flatten(0, 1).index_select(0, order).view(x.shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Reorder.apply(grad, *ctx.saved_tensors), None


class BiLSTM(nn.Module):
    """(B, T, input_dim) -> (B, ceil(T / subsampling), 2 * hidden_dim), with zeros in the padding.

    Args:
        hidden_dim: cells in each direction.
        channels: see `Subsampler`.
        residual: put layer normalisation before each layer and a shortcut around it. Without this and without
            subsampling, the network is exactly `nn.LSTM(bidirectional=True)`.
    """

    def __init__(
        self,
        input_dim: int,
        hidden_dim: int = 192,
        num_layers: int = 3,
        dropout: float = 0.2,
        subsampling: int = 1,
        channels: int = 0,
        residual: bool = True,
    ) -> None:
        super().__init__()
        self.output_dim, self.subsampling, self.residual = 2 * hidden_dim, subsampling, residual
        convolved = subsampling != 1 or channels > 0
        self.subsampler = Subsampler(input_dim, hidden_dim, subsampling, channels) if convolved else None
        sizes = [hidden_dim if convolved else input_dim] + [self.output_dim] * (num_layers - 1)
        self.layers = nn.ModuleList(Bidirectional(size, hidden_dim) for size in sizes)
        self.norms = nn.ModuleList(nn.LayerNorm(self.output_dim) if residual else nn.Identity() for _ in sizes)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        lengths = lengths.to(x.device)
        if self.subsampler:
            x, lengths = self.subsampler(x, lengths)
            x = nn.functional.layer_norm(x, x.shape[-1:])
        else:
            x = zero_padding(x, lengths)
        x = stream = x.transpose(0, 1).contiguous()
        for depth, (layer, norm) in enumerate(zip(self.layers, self.norms)):
            y = self.dropout(layer(x, lengths))
            stream = stream + y if self.residual and depth else y
            x = norm(stream)
        return zero_padding(x.transpose(0, 1), lengths), lengths
