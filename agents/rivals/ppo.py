"""Proximal policy optimisation with a clipped objective and generalised advantage estimation."""

import torch
from torch import Tensor

from agents.networks.features import Features
from agents.networks.flat import FlatPolicy
from agents.networks.gaussian import Gaussian, log_density
from agents.rivals.critics import StateCritic
from agents.training.learner import Learner, Setup
from agents.training.optimisers import Optimiser
from agents.training.replay import Replay
from startwin_core.tensors import map_tensors, tensor_record
from twin.control.action import Action
from twin.environment import Step
from twin.service.metrics import Metrics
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
    unsaved = (*Learner.unsaved, "_slots", "_rewards")

    def __init__(self, policy: FlatPolicy, setup: Setup) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy = policy
        self._critic = StateCritic(policy.inputs.size, learner.width, self.initialiser).to(device)
        self._actor_optimiser = Optimiser(policy, learner.learning_rate)
        self._critic_optimiser = Optimiser(self._critic, 5 * learner.learning_rate)
        self._slots: list[tuple[Features, Tensor, Tensor, Tensor]] = []
        self._rewards: list[Tensor] = []

    def _log_prob(self, seen: Features, gaussian: Gaussian, raw: Tensor, settings: TwinSettings) -> Tensor:
        log_std = gaussian.log_std
        high, low, mask = self.policy.by_level(
            log_density((raw - gaussian.mean) / log_std.exp(), log_std), seen, settings
        )
        return high.sum(dim=-1) + (low * mask).sum(dim=-1)

    def explore(self, seen: Features, settings: TwinSettings) -> Action:
        gaussian = self.policy.gaussian(seen, settings)
        noise = torch.randn(gaussian.mean.shape, generator=self.generator, device=self.device)
        raw = gaussian.mean + gaussian.log_std.exp() * noise
        self._slots.append((seen, raw, self._log_prob(seen, gaussian, raw, settings), self._critic(seen)))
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

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        self.replay = Replay(0, self.generator, self.scenarios)  # A rollout is never used after its own updates.

    def update(self, batch: Experience, progress: Tensor, settings: TwinSettings) -> Tensor:
        advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
        log_prob = self._log_prob(batch.seen, self.policy.gaussian(batch.seen, settings), batch.raw, settings)
        ratio = (log_prob - batch.log_prob).clamp(max=10).exp()
        actor_loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
        self._actor_optimiser.step(actor_loss, progress)
        critic_loss = (self._critic(batch.seen) - batch.value - batch.advantage).square().mean()
        self._critic_optimiser.step(critic_loss, progress)
        return torch.stack([critic_loss, actor_loss]).detach()
