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
from agents.training.graphs import Graphed
from agents.training.replay import Replay
from agents.training.stateful import Stateful
from twin.control.action import Action
from twin.environment import Step
from twin.service.metrics import Metrics
from twin.service.reward import Reward, paper_reward
from twin.settings import TwinSettings

VALUE_SCALE = 10.0
"""Critics' outputs are multiplied by this, since returns are tens where fresh networks give tenths."""
MAX_GRADIENT_NORM = 1.0
INITIAL_TEMPERATURE, TEMPERATURE_RATE = 0.1, 5e-3
Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Setup:
    learner: LearnerSettings
    scenarios: Sequence[TwinSettings]
    """Those that training will draw from."""
    seed: int
    device: torch.device
    reward: Reward = paper_reward


class Learner(Stateful, ABC):
    """For each slot the loop calls `explore`, `remember`, then `learn`; after a batch of episodes, `review`."""

    policy: Policy
    on_policy = False
    """If so, its updates wait for the end of each batch of episodes."""
    diagnostic_names: tuple[str, ...]
    """Of the losses and temperatures that `update` returns."""

    def __init__(self, setup: Setup) -> None:
        self.learner, self.device, self.scenarios = setup.learner, setup.device, setup.scenarios
        self.initialiser = torch.Generator().manual_seed(setup.seed)
        self.generator = torch.Generator(setup.device).manual_seed(setup.seed + 1)
        self.replay: Replay = Replay(setup.learner.replay_slots, self.generator, setup.scenarios)
        # A user's reward may branch on its values, which a graph would not repeat.
        self._update = Graphed(self.update, self.generator, allowed=setup.reward is paper_reward)
        self._diagnostics = torch.zeros(0)

    @abstractmethod
    def explore(self, seen: Any, settings: TwinSettings) -> Action: ...

    @abstractmethod
    def remember(self, seen: Any, step: Step, next_seen: Any | None, settings: TwinSettings) -> None:
        """Add to `replay`. `next_seen` is None after the last slot."""

    @abstractmethod
    def update(self, batch: Any, progress: Tensor, settings: TwinSettings) -> Tensor:
        """One gradient update, as `Graphed` allows. `progress` runs from 0 to 1."""

    def learn(self, progress: float) -> None:
        batch, settings = self.replay.sample(self.learner.batch_size)
        self._diagnostics = self._update(batch, torch.full((), progress, device=self.device), settings=settings)

    def take_diagnostics(self) -> dict[str, float]:
        """Those of the latest update, if there was one since the last call."""
        diagnostics, self._diagnostics = self._diagnostics.tolist(), self._diagnostics[:0]
        return dict(zip(self.diagnostic_names, diagnostics, strict=False))

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        """See how the last few episodes went."""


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


class Temperatures(Stateful):
    """One entropy temperature for each level, tuned towards its target entropy (eq. 60)."""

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
    """Move a target network towards its online one (eq. 64)."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
