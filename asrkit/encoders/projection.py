"""Spliced frames under a linear projection, as GMM systems use them."""

import torch
from torch import Tensor, nn

from asrkit.frames import shifted, zero_padding


class Projection(nn.Module):
    """Joins each frame to `context` neighbours on both sides and projects the result to `output_dim`.

    Args:
        used_dim: splice only the first values of each frame; deltas would add nothing that splicing does not.
    """

    matrix: Tensor
    offset: Tensor

    def __init__(self, input_dim: int, output_dim: int = 40, context: int = 4, used_dim: int | None = None) -> None:
        super().__init__()
        self.context, self.used_dim, self.subsampling = context, used_dim or input_dim, 1
        width = self.used_dim * (2 * context + 1)
        self.output_dim = min(output_dim, width)
        self.register_buffer("matrix", torch.eye(width, self.output_dim))
        self.register_buffer("offset", torch.zeros(self.output_dim))

    def spliced(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = x[..., : self.used_dim].contiguous()
        return torch.cat([shifted(x, lengths, by) for by in range(-self.context, self.context + 1)], -1)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return zero_padding(self.spliced(x, lengths) @ self.matrix + self.offset, lengths), lengths

    def fit(self, sums: Tensor, counts: Tensor, scatter: Tensor) -> None:
        """Linear discriminant analysis, with unit variance within the classes.

        Args:
            sums, counts: (classes, width) and (classes,) over each class's spliced frames.
            scatter: (width, width) the sum of the outer products of all of them.
        """
        total, mean = counts.sum(), sums.sum(0) / counts.sum()
        of_means = (sums / counts.clamp(min=1)[:, None]).T @ sums / total
        within = scatter / total - of_means + 1e-4 * torch.eye(len(mean))  # The ridge lets constant features pass.
        whiten = torch.linalg.inv(torch.linalg.cholesky(within))
        directions = torch.linalg.eigh(whiten @ (of_means - mean.outer(mean)) @ whiten.T).eigenvectors
        matrix = whiten.T @ directions.flip(1)[:, : self.output_dim]
        self.matrix.copy_(matrix)
        self.offset.copy_(-mean @ matrix)
