"""The CTC output layer."""

from torch import Tensor, nn


class CTC(nn.Module):
    """Log probabilities of the tokens, with the blank in column 0."""

    def __init__(self, input_dim: int, output_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_dim, output_dim)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).float().log_softmax(-1)
