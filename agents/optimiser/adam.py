"""Adam's ascent on one tensor of independent problems."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

OPTIONS: dict[str, Any] = {
    "beta1": 0.7,
    "beta2": 0.9,
    "eps": 1e-9,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": True,
    "fused": True,
}


class Ascent:
    """Its rate falls along a cosine. PyTorch's functional form spares each slot the making of an optimiser."""

    def __init__(self, point: Tensor, step_size: float) -> None:
        self.point, self._step_size = point, step_size
        self._moments: Any = [torch.zeros_like(point)], [torch.zeros_like(point)], [], [point.new_zeros(())]

    def step(self, value: Tensor, progress: float) -> None:
        """`value` must have been computed from `point`."""
        (slope,) = torch.autograd.grad(value, self.point)
        self.point, rate = self.point.detach(), self._step_size * (0.5 + 0.5 * math.cos(math.pi * progress))
        adam([self.point], [slope], *self._moments, lr=rate, **OPTIONS)
