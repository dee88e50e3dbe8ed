"""What changes a learner's weights: Adam, the entropy temperatures and target networks."""

import copy
import math
from typing import TypeVar

import torch
from torch import Tensor, nn

from agents.training.stateful import State, Stateful

MAX_GRADIENT_NORM = 1.0
INITIAL_TEMPERATURE, TEMPERATURE_RATE = 0.1, 5e-3
Module = TypeVar("Module", bound=nn.Module)


class Optimiser(Stateful):
    """Adam on one network, with a short warm-up, a cosine decay and clipped gradients, unless `plain`."""

    def __init__(self, module: nn.Module, learning_rate: float, plain: bool = False, memory: float = 0.99) -> None:
        self._weights, self._peak, self._plain, self._memory = list(module.parameters()), learning_rate, plain, memory
        self._moments = {name: list(map(torch.zeros_like, self._weights)) for name in ("exp_avg", "exp_avg_sq")}
        self._steps = self._weights[0].new_zeros(())

    def step(self, loss: Tensor, progress: Tensor) -> None:
        """`torch.optim` would count steps and take norms weight by weight, and import a compiler."""
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        whole, rate = torch.cat([each.flatten() for each in gradients]), torch.full_like(progress, self._peak)
        if not self._plain:
            whole *= (MAX_GRADIENT_NORM / (whole.norm() + 1e-6)).clamp(max=1)
            rate = rate * (0.05 + 50 * progress).clamp(max=1) * (0.51 + 0.49 * (math.pi * progress).cos())
        parts = whole.split([each.numel() for each in gradients])
        self._steps += 1
        with torch.no_grad():
            torch._fused_adam_(
                list(self._weights),
                [part.view_as(each) for part, each in zip(parts, gradients, strict=True)],
                self._moments["exp_avg"],
                self._moments["exp_avg_sq"],
                [],
                [self._steps] * len(parts),
                lr=rate,
                beta1=0.9,
                beta2=self._memory,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> State:
        parts = self._moments | {"step": [self._steps.clone() for _ in self._weights]}
        return {f"_adam.{index}.{name}": value for name, each in parts.items() for index, value in enumerate(each)}

    def load_state_dict(self, state: State) -> None:
        """A state from before the first step may be empty."""
        for name, own in (self.state_dict() | {"_adam.0.step": self._steps}).items() if state else ():
            own.copy_(state[name])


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
