"""Layers that share weights across cars, so one network serves any number of them. Copies run as one product."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from agents.networks.pooling import PARTS, AddContext, Pool
from startwin_core.tensors import tensor_record

VALUE_SCALE = 10.0
"""Critics' outputs are multiplied by this, since returns are tens where fresh networks give tenths."""


@tensor_record
class Groups:
    """Who is pooled with whom."""

    means: Tensor
    """[batch, 3, cars]: weights for the mean over reflection-side users, transmission-side users and eavesdroppers."""
    users: Tensor
    """[batch, cars, 1]: 1 for an active user."""
    sides: Tensor
    """[batch, cars, sides]: one-hot."""

    @classmethod
    def of(cls, reflect_side: Tensor, active: Tensor, users: int) -> Self:
        is_user = active & (torch.arange(active.shape[-1], device=active.device) < users)
        members = torch.stack([is_user & reflect_side, is_user & ~reflect_side, active & ~is_user], dim=-2).float()
        sides = torch.stack([reflect_side, ~reflect_side], dim=-1).float()
        return cls(members / members.sum(dim=-1, keepdim=True).clamp(min=1), is_user[..., None].float(), sides)


class Linear(nn.Module):
    """Independent copies of a linear layer: [copies, ..., inputs] -> [copies, ..., outputs]."""

    def __init__(self, copies: int, inputs: int, outputs: int, generator: torch.Generator, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(copies, inputs, outputs, generator=generator) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(copies, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        rows = torch.baddbmm(self.bias.type_as(values), values.flatten(1, -2), self.weight.type_as(values))
        return rows if values.dim() == 3 else rows.view(*values.shape[:-1], -1)


class Exchange(nn.Module):
    """Lets each car see its own side's users, the other side's, the eavesdroppers and the users' maximum."""

    def __init__(self, copies: int, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.own = Linear(copies, width, width, generator)
        self.context = Linear(copies, PARTS * width, width, generator, gain=0.5)

    def forward(self, hidden: Tensor, groups: Groups) -> Tensor:
        of_sides = self.context(Pool.apply(hidden, groups.means, groups.users).flatten(-2))
        return AddContext.apply(hidden, self.own(hidden), of_sides, groups.sides)


class CarNetwork(nn.Module):
    """[batch, cars, inputs] -> outputs and last hidden layer, each [copies, batch, cars, ...]."""

    def __init__(
        self, inputs: int, width: int, exchanges: int, outputs: int, generator: torch.Generator, copies: int = 1
    ) -> None:
        super().__init__()
        self.copies = copies
        self.first = Linear(copies, inputs, width, generator)
        self.exchanges = nn.ModuleList(Exchange(copies, width, generator) for _ in range(exchanges))
        self.last = Linear(copies, width, outputs, generator, gain=0.02)

    def forward(self, features: Tensor, groups: Groups) -> tuple[Tensor, Tensor]:
        hidden = self.first(features.expand(self.copies, *features.shape)).relu()
        for exchange in self.exchanges:
            hidden = exchange(hidden, groups)
        return self.last(hidden), hidden


class OptionalHeads(nn.Module):
    """Further outputs from a hidden layer, [1, ..., width] -> [..., outputs]. Where they are absent, they are 0."""

    def __init__(self, width: int, outputs: int, generator: torch.Generator, present: bool) -> None:
        super().__init__()
        self.outputs, self.layer = outputs, Linear(1, width, outputs, generator, gain=0.02) if present else None

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden.new_zeros((*hidden.shape[1:-1], self.outputs)) if self.layer is None else self.layer(hidden)[0]
