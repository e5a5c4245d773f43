"""Muon (Jordan and others, 2024), with the step scaled to AdamW's size as by Liu and others (2025)."""

from collections import defaultdict
from functools import reduce
from typing import Any

import torch
from torch import Tensor

NARROWEST = 64  # A thinner matrix, such as a depthwise filter bank or a small output layer, is left to AdamW.
BAND = 128  # The cost grows with the cube of the shorter side, so a large matrix is taken in bands of this many rows.


class Muon(torch.optim.AdamW):
    """AdamW, except that weight matrices move along their orthogonalised momentum.

    Unlike `torch.optim.Muon` it takes all of a model's weights, and treats matrices of one shape in one batch.
    """

    def __init__(self, params: Any, momentum: float = 0.95, **options: Any) -> None:
        super().__init__(params, **options)
        self.momentum = momentum

    def step(self, closure: Any = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 2 and min(weight.shape) >= NARROWEST:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._move(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weights: list[Tensor], lr: float, weight_decay: float) -> None:
        directions = []
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight].update(momentum=torch.zeros_like(weight), step=weight.new_zeros(()))
            gradient, weight.grad = weight.grad, None  # AdamW skips weights without a gradient.
            assert gradient is not None
            momentum = self.state[weight]["momentum"].lerp_(gradient, 1 - self.momentum)
            directions.append(gradient.lerp(momentum, self.momentum))
        rows, columns = weights[0].shape
        rows = BAND if columns > BAND and rows % BAND == 0 else rows
        steps = _orthogonalised(torch.stack(directions).view(-1, rows, columns)).reshape(-1, *weights[0].shape)
        for weight, step in zip(weights, steps):
            weight.mul_(1 - lr * weight_decay).sub_(step, alpha=0.2 * lr * max(rows, columns) ** 0.5)


def _orthogonalised(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring each singular value of (N, rows, columns) near to 1.

    Each step multiplies `x` by a polynomial of its Gram matrix, so all of them are done on that smaller matrix.
    """
    if x.shape[1] > x.shape[2]:
        return _orthogonalised(x.mT).mT
    with torch.autocast(x.device.type, enabled=False):
        x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
        gram, factors = x @ x.mT, []
        for step in range(5):
            factors.append(torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315))
            factors[-1].diagonal(dim1=1, dim2=2).add_(3.4445)
            gram = factors[-1] @ gram @ factors[-1] if step < 4 else gram
        return reduce(torch.bmm, [*factors, x])
