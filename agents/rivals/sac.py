"""Standard soft actor-critic (eqs. 57-60 and 64), and the replay of transitions that it shares with DDPG."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from agents.training.learner import Learner, Setup
from agents.training.optimisers import Optimiser, Temperatures, frozen_copy, polyak_update
from startwin_core.tensors import tensor_record
from twin.control.action import Action
from twin.environment import Step
from twin.settings import TwinSettings


@tensor_record
class Transition:
    seen: Any
    outputs: Tensor
    reward: Tensor
    next_seen: Any
    not_done: Tensor


class OffPolicy(Learner):
    """Learns Q(s, a) from stored transitions. The policy offers `sample` and `to_action`."""

    policy: Any
    unsaved: ClassVar[tuple[str, ...]] = (*Learner.unsaved, "_outputs")

    def __init__(self, policy: nn.Module, critics: nn.Module, setup: Setup, plain: bool = False) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy, self.critics = policy, critics.to(device)
        self.targets = frozen_copy(self.critics)
        self.actor_optimiser, self.critic_optimiser = (
            Optimiser(module, learner.learning_rate, plain, memory=0.999 if plain else 0.99)
            for module in (policy, self.critics)
        )

    def exploring_outputs(self, seen: Any, settings: TwinSettings) -> Tensor:
        return self.policy.sample(seen, self.generator, settings)[0]

    def stored_reward(self, step: Step, settings: TwinSettings) -> Tensor:
        return step.reward

    def explore(self, seen: Any, settings: TwinSettings) -> Action:
        self._outputs = self.exploring_outputs(seen, settings)
        return self.policy.to_action(seen, self._outputs, settings)

    def remember(self, seen: Any, step: Step, next_seen: Any | None, settings: TwinSettings) -> None:
        not_done = torch.full_like(step.reward, next_seen is not None)
        next_seen = seen if next_seen is None else next_seen
        self.replay.add(
            Transition(seen, self._outputs, self.stored_reward(step, settings), next_seen, not_done), settings
        )

    def fit_critics(self, batch: Transition, next_value: Tensor, settings: TwinSettings, progress: Tensor) -> Tensor:
        target = batch.reward + self.learner.discount * batch.not_done * next_value
        loss = (self.critics(batch.seen, batch.outputs, settings) - target).square().mean()
        self.critic_optimiser.step(loss, progress)
        polyak_update(self.targets, self.critics, self.learner.target_rate)
        return loss.detach()


class Sac(OffPolicy):
    diagnostic_names = ("critic_loss", "actor_loss", "temperature")

    def __init__(self, policy: nn.Module, critics: nn.Module, setup: Setup, plain: bool = False) -> None:
        super().__init__(policy, critics, setup, plain)
        self.temperatures = self.make_temperatures()

    def make_temperatures(self) -> Temperatures:
        return Temperatures([self.learner.high_entropy, self.learner.low_entropy], self.device)

    def update(self, batch: Transition, progress: Tensor, settings: TwinSettings) -> Tensor:
        temperatures = self.temperatures.values

        def soft_value(critics: nn.Module, seen: Any) -> tuple[Tensor, Tensor]:
            outputs, log_probs = self.policy.sample(seen, self.generator, settings)
            return critics(seen, outputs, settings).amin(dim=0) - log_probs @ temperatures, log_probs

        with torch.no_grad():
            next_value, _ = soft_value(self.targets, batch.next_seen)
        critic_loss = self.fit_critics(batch, next_value, settings, progress)
        value, log_probs = soft_value(self.critics, batch.seen)
        self.actor_optimiser.step(actor_loss := -value.mean(), progress)
        self.temperatures.tune(log_probs, progress)
        return torch.stack([critic_loss, actor_loss.detach(), temperatures[-1]])
