"""What the training loop asks of a learner, and the machinery that all of them share."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from agents.policy import Policy
from agents.settings import LearnerSettings
from twin.action import Action
from twin.environment import Step
from twin.metrics import Metrics
from twin.settings import TwinSettings

VALUE_SCALE = 10.0
"""Critics' outputs are multiplied by this, since returns are tens where fresh networks give tenths."""
MAX_GRADIENT_NORM = 1.0
Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Setup:
    learner: LearnerSettings
    scenarios: Sequence[TwinSettings]
    """Those that training will draw from."""
    seed: int
    device: torch.device


class Learner(ABC):
    """For each slot the loop calls `explore`, `remember`, then `learn`; after a batch of episodes, `review`."""

    policy: Policy
    on_policy = False
    """If so, its updates wait for the end of each batch of episodes."""

    def __init__(self, setup: Setup) -> None:
        self.learner, self.device, self.scenarios = setup.learner, setup.device, setup.scenarios
        self.initialiser = torch.Generator().manual_seed(setup.seed)
        self.generator = torch.Generator(setup.device).manual_seed(setup.seed + 1)
        self.vitals: dict[str, Tensor] = {}
        """Losses, temperatures and the like, as of the last update."""

    @abstractmethod
    def explore(self, seen: Any, settings: TwinSettings) -> Action: ...

    @abstractmethod
    def remember(self, seen: Any, step: Step, next_seen: Any | None, settings: TwinSettings) -> None:
        """`next_seen` is None after the last slot."""

    @abstractmethod
    def learn(self, progress: float) -> None:
        """One gradient update. `progress` runs from 0 to 1."""

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:  # noqa: B027
        """See how the last few episodes went."""


class Descent:
    """Adam on one network, with a short warm-up, a cosine decay and clipped gradients, unless `plain`."""

    def __init__(self, module: nn.Module, learning_rate: float, plain: bool = False) -> None:
        self._weights, self._rate, self._plain = list(module.parameters()), learning_rate, plain
        self._adam = torch.optim.Adam(self._weights, learning_rate, betas=(0.9, 0.999 if plain else 0.99), fused=True)

    def step(self, loss: Tensor, progress: float) -> None:
        self._adam.zero_grad()
        loss.backward(inputs=self._weights)
        if not self._plain:
            nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM, foreach=True)
            schedule = min(1.0, 0.05 + 50 * progress) * (0.51 + 0.49 * math.cos(math.pi * progress))
            self._adam.param_groups[0]["lr"] = self._rate * schedule
        self._adam.step()


class Temperatures:
    """One entropy temperature for each level, tuned towards its target entropy (eq. 60)."""

    def __init__(self, targets: list[float], initial: float, rate: float, device: torch.device) -> None:
        self._targets = torch.tensor(targets, dtype=torch.float32, device=device)
        self._log = torch.full_like(self._targets, math.log(initial))
        self._adam = torch.optim.Adam([self._log], rate, betas=(0.9, 0.99), fused=True)

    @property
    def values(self) -> Tensor:
        return self._log.exp()

    def tune(self, log_probs: Tensor) -> None:
        self._log.grad = -(log_probs.detach().mean(dim=0) + self._targets)
        self._adam.step()
        self._log.clamp_(math.log(1e-5), math.log(10))


def frozen_copy(module: Module) -> Module:
    return copy.deepcopy(module).requires_grad_(False)


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move a target network towards its online one (eq. 64)."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
