"""Proximal policy optimisation with a clipped objective and generalised advantage estimation."""

import torch
from torch import Tensor

from agents.networks.actors import low_level_mask
from agents.networks.features import Features
from agents.networks.flat import FlatPolicy
from agents.policy import gaussian_log_prob, log_std_of
from agents.rivals.critics import StateCritic
from agents.training.learner import Learner, Optimiser, Setup
from agents.training.replay import Replay
from agents.training.stateful import State
from startwin_core.tensors import map_tensors, tensor_record
from twin.control.action import Action
from twin.environment import Step
from twin.settings import TwinSettings

CLIP, GAE_LAMBDA = 0.2, 0.8


@tensor_record
class Experience:
    seen: Features
    raw: Tensor
    """The outputs before squashing."""
    log_prob: Tensor
    value: Tensor
    advantage: Tensor


class Ppo(Learner):
    policy: FlatPolicy
    on_policy = True
    diagnostic_names = ("critic_loss", "actor_loss")

    def __init__(self, policy: FlatPolicy, setup: Setup) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy = policy
        self._critic = StateCritic(learner.width, self.initialiser).to(device)
        self._actor_optimiser = Optimiser(policy, learner.learning_rate)
        self._critic_optimiser = Optimiser(self._critic, 5 * learner.learning_rate)
        self._slots: list[tuple[Features, Tensor, Tensor, Tensor]] = []
        self._rewards: list[Tensor] = []

    def _log_prob(self, seen: Features, mean: Tensor, spread: Tensor, raw: Tensor, settings: TwinSettings) -> Tensor:
        log_std = log_std_of(spread)
        each = gaussian_log_prob((raw - mean) / log_std.exp(), log_std)
        return each[:, :3].sum(dim=-1) + (each[:, 3:] * low_level_mask(seen, settings)).sum(dim=-1)

    def explore(self, seen: Features, settings: TwinSettings) -> Action:
        mean, spread = self.policy.gaussian(seen, settings)
        raw = mean + log_std_of(spread).exp() * torch.randn(mean.shape, generator=self.generator, device=self.device)
        self._slots.append((seen, raw, self._log_prob(seen, mean, spread, raw, settings), self._critic(seen)))
        return self.policy.to_action(seen, raw.tanh(), settings)

    def remember(self, seen: Features, step: Step, next_seen: Features | None, settings: TwinSettings) -> None:
        self._rewards.append(step.reward)
        if next_seen is not None:
            return
        discount, rollout = self.learner.discount, []
        advantage = next_value = torch.zeros_like(step.reward)
        while self._slots:
            seen, raw, log_prob, value = self._slots.pop()
            advantage = self._rewards.pop() + discount * next_value - value + discount * GAE_LAMBDA * advantage
            rollout.append(Experience(seen, raw, log_prob, value, advantage))
            next_value = value
        self.replay = Replay(0, self.generator, [settings])
        self.replay.add(map_tensors(lambda *leaves: torch.cat(leaves), *rollout), settings)

    def state_dict(self) -> State:
        self.replay = Replay(0, self.generator, self.scenarios)  # A rollout is never used after its own updates.
        return super().state_dict()

    def update(self, batch: Experience, progress: Tensor, settings: TwinSettings) -> Tensor:
        advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
        log_prob = self._log_prob(batch.seen, *self.policy.gaussian(batch.seen, settings), batch.raw, settings)
        ratio = (log_prob - batch.log_prob).clamp(max=10).exp()
        actor_loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
        self._actor_optimiser.step(actor_loss, progress)
        critic_loss = (self._critic(batch.seen) - batch.value - batch.advantage).square().mean()
        self._critic_optimiser.step(critic_loss, progress)
        return torch.stack([critic_loss, actor_loss]).detach()
