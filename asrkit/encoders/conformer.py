"""The conformer (Gulati and others, 2020) with rotary position encoding (Su and others, 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.encoders.layers import Dropout, Subsampler
from asrkit.frames import valid_mask


class Ragged:
    """Moves between a padded (B, T, D) batch and the (N, D) frames on which the per-frame layers work.

    A CPU keeps only the real frames. A GPU keeps all, because counting them would make it wait for the host.
    """

    def __init__(self, lengths: Tensor, frames: int) -> None:
        self.valid = valid_mask(lengths, frames)
        self.places = self.valid.flatten().nonzero()[:, 0] if lengths.is_cpu else None

    def pack(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1) if self.places is None else x.flatten(0, 1).index_select(0, self.places)

    def pad(self, x: Tensor) -> Tensor:
        if self.places is None:
            return x.unflatten(0, self.valid.shape) * self.valid[..., None]
        return x.new_zeros(self.valid.numel(), x.shape[1]).index_copy_(0, self.places, x).unflatten(0, self.valid.shape)


class Attention(nn.Module):
    def __init__(self, dim: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.norm, self.project, self.output = nn.LayerNorm(dim), nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)

    def forward(self, x: Tensor, ragged: Ragged, turns: Tensor, bias: Tensor) -> Tensor:
        x = self.project(self.norm(x))
        pairs = torch.view_as_complex(x.to(turns.dtype.to_real()).view(len(x), 3, self.num_heads, -1, 2))
        # On a CPU, attention is several times faster in float32 than in bfloat16.
        x = torch.view_as_real(pairs * turns).flatten(1).to(turns.dtype.to_real() if x.is_cpu else x.dtype)
        query, key, value = ragged.pad(x).unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        with torch.autocast(x.device.type, enabled=False):
            x = F.scaled_dot_product_attention(query, key, value, bias.to(x.dtype))
        return self.output(ragged.pack(x.transpose(1, 2).flatten(2)))


class Convolution(nn.Module):
    """It normalises each frame, where the paper has batch norm, so that no utterance depends on its batch."""

    def __init__(self, dim: int, kernel_size: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 2 * dim), nn.GLU())
        # A two-dimensional convolution with channels last needs no transposition and has the fast kernels.
        self.depthwise = nn.Conv2d(dim, dim, (1, kernel_size), padding=(0, kernel_size // 2), groups=dim)
        self.output = nn.Sequential(nn.LayerNorm(dim), nn.SiLU(), nn.Linear(dim, dim))

    def forward(self, x: Tensor, ragged: Ragged) -> Tensor:
        x = self.depthwise(ragged.pad(self.gate(x))[:, None].permute(0, 3, 1, 2))
        return self.output(ragged.pack(x.permute(0, 2, 3, 1)[:, 0]))


class Block(nn.Module):
    def __init__(self, dim: int, num_heads: int, ffn_dim: int, kernel_size: int, dropout: float) -> None:
        super().__init__()
        self.before, self.after = (
            nn.Sequential(
                nn.LayerNorm(dim), nn.Linear(dim, ffn_dim), nn.SiLU(), Dropout(dropout), nn.Linear(ffn_dim, dim)
            )
            for _ in range(2)
        )
        self.attention, self.convolution = Attention(dim, num_heads), Convolution(dim, kernel_size)
        self.norm, self.dropout = nn.LayerNorm(dim), Dropout(dropout)

    def forward(self, x: Tensor, ragged: Ragged, turns: Tensor, bias: Tensor) -> Tensor:
        x = x.add(self.dropout(self.before(x)), alpha=0.5)
        x = x + self.dropout(self.attention(x, ragged, turns, bias))
        x = x + self.dropout(self.convolution(x, ragged))
        return self.norm(x.add(self.dropout(self.after(x)), alpha=0.5))


class Conformer(nn.Module):
    """(B, T, input_dim) -> (B, ceil(T / subsampling), hidden_dim), with zeros in the padding.

    Args:
        channels: see `Subsampler`.
        context: if given, attention reaches only this many frames to each side.
    """

    def __init__(
        self,
        input_dim: int,
        hidden_dim: int = 144,
        num_layers: int = 4,
        num_heads: int = 4,
        ffn_dim: int | None = None,
        kernel_size: int = 15,
        dropout: float = 0.1,
        subsampling: int = 4,
        channels: int = 0,
        context: int | None = None,
    ) -> None:
        super().__init__()
        if hidden_dim % (2 * num_heads) or kernel_size % 2 == 0:
            raise ValueError("hidden_dim must be a multiple of twice num_heads, and kernel_size must be odd.")
        self.output_dim, self.subsampling, self.context = hidden_dim, subsampling, context
        self.pairs = hidden_dim // num_heads // 2
        self.subsampler, self.dropout = Subsampler(input_dim, hidden_dim, subsampling, channels), Dropout(dropout)
        self.blocks = nn.ModuleList(
            Block(hidden_dim, num_heads, ffn_dim or 4 * hidden_dim, kernel_size, dropout) for _ in range(num_layers)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.subsampler(x, lengths.to(x.device))
        ragged, t = Ragged(lengths, x.shape[1]), torch.arange(x.shape[1], device=x.device)
        real = torch.promote_types(x.dtype, torch.float32)
        speeds = 1e4 ** -(torch.arange(self.pairs, device=x.device, dtype=real) / self.pairs)
        angles = ragged.pack(t.expand(len(x), -1))[:, None] * speeds
        angles = torch.stack([angles, angles, 0 * angles], 1)[:, :, None]  # Queries and keys turn; values do not.
        turns, seen = torch.polar(torch.ones_like(angles), angles), ragged.valid[:, None, None]
        if self.context is not None:  # A padding frame sees itself, so that no row of attention is empty.
            seen = (seen & ((t[:, None] - t).abs() <= self.context)) | (t[:, None] == t)
        bias = torch.where(seen, 0.0, -torch.inf)
        x = self.dropout(ragged.pack(x))
        for block in self.blocks:
            x = block(x, ragged, turns, bias)
        return ragged.pad(x), lengths
