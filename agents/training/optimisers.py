"""What changes a learner's weights: Adam, the entropy temperatures and target networks."""

import copy
import math
from typing import TypeVar

import torch
from torch import Tensor, nn

from agents.training.stateful import State, Stateful, under

MAX_GRADIENT_NORM = 1.0
INITIAL_TEMPERATURE, TEMPERATURE_RATE = 0.1, 5e-3
Module = TypeVar("Module", bound=nn.Module)


class Optimiser(Stateful):
    """Adam on one network, with a short warm-up, a cosine decay and clipped gradients, unless `plain`."""

    def __init__(self, module: nn.Module, learning_rate: float, plain: bool = False, memory: float = 0.99) -> None:
        self._weights, self._peak, self._plain = list(module.parameters()), learning_rate, plain
        rate = self._weights[0].new_tensor(learning_rate)
        self._adam = torch.optim.Adam(self._weights, rate, betas=(0.9, memory), fused=True, capturable=rate.is_cuda)

    def step(self, loss: Tensor, progress: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = gradient.contiguous()
        if not self._plain:
            nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM, foreach=True)
            schedule = (0.05 + 50 * progress).clamp(max=1) * (0.51 + 0.49 * (math.pi * progress).cos())
            self._adam.param_groups[0]["lr"] = self._peak * schedule
        self._adam.step()

    def state_dict(self) -> State:
        moments = self._adam.state_dict()["state"]
        return {f"_adam.{index}.{name}": value for index, each in moments.items() for name, value in each.items()}

    def load_state_dict(self, state: State) -> None:
        moments = {index: each for index in range(len(self._weights)) if (each := under(f"_adam.{index}", state))}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})


class Temperatures(Stateful):
    """One entropy temperature for each level, tuned towards its target entropy (eq. 60)."""

    unsaved = ("_targets",)

    def __init__(
        self,
        targets: list[float],
        device: torch.device,
        initial: float = INITIAL_TEMPERATURE,
        rate: float = TEMPERATURE_RATE,
    ) -> None:
        self._targets = torch.tensor(targets, dtype=torch.float32, device=device)
        self._logs = nn.ParameterList([torch.full_like(self._targets, math.log(initial))])
        self._optimiser = Optimiser(self._logs, rate, plain=True)

    @property
    def values(self) -> Tensor:
        return self._logs[0].detach().exp()

    def tune(self, log_probs: Tensor, progress: Tensor) -> None:
        self._optimiser.step(-(self._logs[0] * (log_probs.detach().mean(dim=0) + self._targets)).sum(), progress)
        self._logs[0].detach().clamp_(math.log(1e-5), math.log(10))


def frozen_copy(module: Module) -> Module:
    return copy.deepcopy(module).requires_grad_(False)


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move a target network a little towards its online one (eq. 64)."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
