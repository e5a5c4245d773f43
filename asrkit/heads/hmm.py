"""Heads whose outputs are the states of phone HMMs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.heads.gaussians import Gaussians

if TYPE_CHECKING:
    from asrkit.graphs.graph import Graph
    from asrkit.graphs.hmm import Network

BEAM = 300.0  # Nats, for sweeps over a transcript.
STAY_LIMITS = (0.05, 0.99)


class HMM(nn.Module):
    """The topology that both kinds of head share: `states` emitting states for each phone, from left to right.

    Attributes:
        scale: how many nats of this head's scores are worth about one of a language model.
        tying: (phones, left, right, states) the output of each state. Without `context` the middle sizes are 1.
        stay: (output_dim,) the probability that a state follows itself.
    """

    scale = 1.0
    tying: Tensor
    stay: Tensor

    def __init__(self, output_dim: int, num_phones: int, states: int = 3, context: bool = False) -> None:
        super().__init__()
        if states < 1:
            raise ValueError(f"An HMM needs at least one state, not states={states}.")
        sides = num_phones if context else 1
        self.register_buffer("tying", torch.zeros(num_phones, sides, sides, states, dtype=torch.int16))
        self.register_buffer("stay", torch.full((output_dim,), 0.7))

    @staticmethod
    def sizes(tying: np.ndarray) -> dict[str, int]:
        """The arguments that make room for a tying table."""
        phones, sides, _, states = tying.shape
        return {"output_dim": int(tying.max()) + 1, "num_phones": phones, "states": states, "context": sides > 1}

    @property
    def table(self) -> np.ndarray:
        return self.tying.cpu().numpy()

    @property
    def owners(self) -> np.ndarray:
        """The phone of each output."""
        from asrkit.graphs.hmm import state_phones

        return state_phones(self.table)

    def graphs(self, networks: Sequence["Network"]) -> "Graph":
        """A batch of graphs with this head's states and transitions."""
        from asrkit.graphs import graph, hmm  # They import Numba, which a CTC model may never need.

        table = self.table
        stacked = graph.Graph.stack([hmm.expand(network, table) for network in networks]).to(self.stay.device)
        return replace(hmm.with_transitions(stacked, self.stay), beam=BEAM)

    def update_transitions(self, stays: Tensor, frames: Tensor) -> None:
        """From each state's counts. A state with no frames keeps its probability."""
        estimate = (stays / frames).clamp(*STAY_LIMITS)
        self.stay.copy_(torch.where(frames > 0, estimate, self.stay.to(estimate.device)))


class GMM(HMM):
    """Log likelihoods under a mixture of diagonal Gaussians for each state.

    Args:
        adaptive: keep a second set of Gaussians, `adapted`, for features that fMLLR has moved to a common speaker.
    """

    scale = 12.0

    def __init__(
        self, input_dim: int, output_dim: int, mixtures: int = 1, adaptive: bool = False, **topology: int
    ) -> None:
        super().__init__(output_dim, **topology)  # type: ignore[arg-type]
        self.gaussians = Gaussians(input_dim, output_dim, mixtures)
        self.adapted = Gaussians(input_dim, output_dim, mixtures) if adaptive else None

    def forward(self, x: Tensor) -> Tensor:
        return self.gaussians(x)


class Hybrid(HMM):
    """A network's state posteriors divided by their priors (Bourlard and Morgan, 1994).

    Args:
        upsampling: output frames for each input frame. It undoes the encoder's subsampling, so that the HMMs keep
            their frame rate and a short phone still fits its states.
        prior_scale: the power of the priors.
    """

    scale = 3.0
    priors: Tensor

    def __init__(
        self, input_dim: int, output_dim: int, upsampling: int = 1, prior_scale: float = 1.0, **topology: int
    ) -> None:
        super().__init__(output_dim, **topology)  # type: ignore[arg-type]
        self.upsampling, self.prior_scale = upsampling, prior_scale
        self.linear = nn.Linear(input_dim, upsampling * output_dim)
        self.register_buffer("priors", torch.full((output_dim,), 1 / output_dim))

    def log_posteriors(self, x: Tensor) -> Tensor:
        return self.linear(x).view(len(x), -1, len(self.priors)).float().log_softmax(-1)

    def divided(self, log_posteriors: Tensor) -> Tensor:
        """The floor keeps a state that training hardly saw from winning by its tiny prior alone."""
        return log_posteriors - self.prior_scale * self.priors.clamp(min=0.05 / len(self.priors)).log()

    def forward(self, x: Tensor) -> Tensor:
        return self.divided(self.log_posteriors(x))
