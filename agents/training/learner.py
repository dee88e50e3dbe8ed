"""What the training loop asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from agents.policy import Policy
from agents.settings import LearnerSettings
from agents.training.graphs import LearnerGraphs
from agents.training.replay import Replay
from agents.training.stateful import Stateful
from twin.control.action import Action
from twin.environment import Step
from twin.service.metrics import Metrics
from twin.service.reward import Reward, paper_reward
from twin.settings import TwinSettings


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
    unsaved: ClassVar[tuple[str, ...]] = ("learner", "device", "scenarios", "_update", "_diagnostics")

    def __init__(self, setup: Setup) -> None:
        self.learner, self.device, self.scenarios = setup.learner, setup.device, setup.scenarios
        self.initialiser = torch.Generator().manual_seed(setup.seed)
        self.generator = torch.Generator(setup.device).manual_seed(setup.seed + 1)
        self.replay: Replay = Replay(setup.learner.replay_slots, self.generator, setup.scenarios)
        # A user's reward may branch on its values, which a graph would not repeat.
        self._update = LearnerGraphs(self.update, self.generator, allowed=setup.reward is paper_reward)
        self._diagnostics = torch.zeros(0)

    @abstractmethod
    def explore(self, seen: Any, settings: TwinSettings) -> Action: ...

    @abstractmethod
    def remember(self, seen: Any, step: Step, next_seen: Any | None, settings: TwinSettings) -> None:
        """Add to `replay`. `next_seen` is None after the last slot."""

    @abstractmethod
    def update(self, batch: Any, progress: Tensor, settings: TwinSettings) -> Tensor:
        """One gradient update, as `LearnerGraphs` allows. `progress` runs from 0 to 1."""

    def learn(self, progress: float) -> None:
        batch, settings = self.replay.sample(self.learner.batch_size)
        self._diagnostics = self._update(batch, torch.full((), progress, device=self.device), settings=settings)

    def take_diagnostics(self) -> dict[str, float]:
        """Those of the latest update, if there was one since the last call."""
        diagnostics, self._diagnostics = self._diagnostics.tolist(), self._diagnostics[:0]
        return dict(zip(self.diagnostic_names, diagnostics, strict=False))

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        """See how the last few episodes went."""
