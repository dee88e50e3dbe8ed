"""Adam's ascent on one tensor of independent problems."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from startwin_core.tensors import map_tensors, tensor_record

OPTIONS: dict[str, Any] = {
    "beta1": 0.7,
    "beta2": 0.9,
    "eps": 1e-9,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": True,
    "fused": True,
}


@tensor_record
class Ascent:
    """PyTorch's functional form spares each slot the making of an optimiser."""

    point: Tensor
    moments: tuple[Tensor, Tensor]
    count: Tensor

    @classmethod
    def at(cls, point: Tensor) -> "Ascent":
        return cls(point, (torch.zeros_like(point), torch.zeros_like(point)), point.new_zeros(()))

    def climbed(self, slope: Tensor, rate: Tensor | float) -> "Ascent":
        after = map_tensors(lambda part: part.detach().clone(), self)
        first, second = after.moments
        adam([after.point], [slope], [first], [second], [], [after.count], lr=rate, **OPTIONS)
        return after


def rate_at(progress: float, step_size: float) -> float:
    """It falls along a cosine."""
    return step_size * (0.5 + 0.5 * math.cos(math.pi * progress))
