"""Deep deterministic policy gradient: one critic, a target actor, and Gaussian noise on the action."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.rivals.sac import OffPolicy, Transition
from agents.training.learner import Setup
from agents.training.optimisers import frozen_copy, polyak_update
from twin.settings import TwinSettings

SATURATION_PENALTY = 0.01
"""On the squared outputs before tanh. With no entropy term, a saturated actor would never come back."""


class Ddpg(OffPolicy):
    diagnostic_names = ("critic_loss", "actor_loss")

    def __init__(self, policy: nn.Module, critics: nn.Module, setup: Setup) -> None:
        super().__init__(policy, critics, setup)
        self._target_policy = frozen_copy(self.policy)

    def exploring_outputs(self, seen: Any, settings: TwinSettings) -> Tensor:
        outputs, _ = self.policy.sample(seen, None, settings)
        noise = torch.randn(outputs.shape, generator=self.generator, device=self.device)
        return (outputs + self.learner.exploration * noise).clamp(-1, 1)

    def update(self, batch: Transition, progress: Tensor, settings: TwinSettings) -> Tensor:
        with torch.no_grad():
            next_outputs, _ = self._target_policy.sample(batch.next_seen, None, settings)
            next_value = self.targets(batch.next_seen, next_outputs, settings)[0]
        critic_loss = self.fit_critics(batch, next_value, settings, progress)
        mean, _ = self.policy.gaussian(batch.seen, settings)
        loss = SATURATION_PENALTY * mean.square().mean() - self.critics(batch.seen, mean.tanh(), settings).mean()
        self.actor_optimiser.step(loss, progress)
        polyak_update(self._target_policy, self.policy, self.learner.target_rate)
        return torch.stack([critic_loss, loss.detach()])
