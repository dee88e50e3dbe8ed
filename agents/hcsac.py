"""HC-SAC's update (eqs. 51-60 and 64).

The twin knows the slot exactly, so each critic learns only what the slot leaves behind:

    Q_j(s, a) = shaped reward(s, a) + discount * W_j(backlog and UAV position after a).

The actors therefore get the slot's exact gradient, and each sample is shaped with the multipliers of the moment.
"""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from agents.features import AFTER_FEATURES, Situation, after_features, probe_weights
from agents.multipliers import relative_costs
from agents.networks import CarNetwork, Groups
from agents.policy import Policy, groups_of
from agents.settings import LearnerSettings
from twin.action import Action
from twin.settings import TwinSettings
from twin.slot import Indicator, Service, SlotState, mean_over_active, reaches, reward, score, serve
from twin.uav import flight_energy_j, limit_move

VALUE_SCALE = 10.0
INITIAL_TEMPERATURE = 0.1
TEMPERATURE_RATE = 5e-3
MAX_GRADIENT_NORM = 1.0
SHARPNESS = (2.0, 8.0)
"""The smoothed indicators' exponent at the start and at the end of training."""


@dataclass(frozen=True)
class Aftermath:
    """What a slot leaves behind: the critics' input."""

    features: Tensor
    groups: Groups
    goes_on: Tensor


@dataclass(frozen=True)
class Sample:
    """A slot's situation and what the slot before it left. No action is stored: the update makes a fresh one."""

    before: Aftermath
    situation: Situation
    truth: SlotState | None
    """The true channels, where the estimates differ. They score the action and never reach the actors."""


class Critics(nn.Module):
    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(AFTER_FEATURES, width, 2, 2, generator, copies=2)

    def forward(self, after: Aftermath) -> Tensor:
        """W_1 and W_2: [2, batch]. Zero after the last slot, where eq. 57 would bootstrap."""
        level, slope = self.network(after.features, after.groups)[0].unbind(dim=-1)
        delay = after.features[..., -2]
        return VALUE_SCALE * after.goes_on * mean_over_active(level + slope * delay, after.groups.users[..., 0])


def smooth_indicator(sharpness: float) -> Indicator:
    """A step at the threshold, smoothed on a logarithmic scale so that values far below it still have a gradient."""

    def indicator(value: Tensor, threshold: float) -> Tensor:
        ratio = value / threshold
        return torch.sigmoid(sharpness * ratio.clamp(min=1e-3).log()) + 0.05 * ratio.clamp(max=0).tanh()

    return indicator


class HcSac:
    """Two actors, twin critics with targets, and a tuned temperature for each level."""

    def __init__(self, settings: TwinSettings, learner: LearnerSettings, seed: int, device: torch.device) -> None:
        self._settings, self._learner = settings, learner
        initial = torch.Generator().manual_seed(seed)
        self.generator = torch.Generator(device).manual_seed(seed)
        self.policy = Policy(learner.width, initial).to(device)
        self._critics = Critics(learner.width // 2, initial).to(device)
        self._targets = copy.deepcopy(self._critics).requires_grad_(False)
        self.log_temperature = torch.full((2,), math.log(INITIAL_TEMPERATURE), device=device, requires_grad=True)
        self._target_entropy = torch.tensor([learner.high_entropy, learner.low_entropy], device=device)
        self.multipliers = torch.zeros(3, device=device)
        self._actor_weights, self._critic_weights = list(self.policy.parameters()), list(self._critics.parameters())
        self._target_weights = list(self._targets.parameters())
        self._optimiser = torch.optim.Adam(
            [{"params": self._actor_weights + self._critic_weights}, {"params": [self.log_temperature]}],
            lr=TEMPERATURE_RATE,
            betas=(0.9, 0.99),
            fused=True,
        )

    def aftermath(self, situation: Situation, groups: Groups, move_m: Tensor, backlog: Tensor) -> tuple[Aftermath, Tensor]:
        """What an action leaves behind, and the energy of its move."""
        settings = self._settings
        move_m = limit_move(move_m, settings.max_move_m)
        weights = probe_weights(move_m, settings)
        room = (weights * situation.room).sum(dim=-1, keepdim=True) / weights[:, 1:].sum(dim=-1, keepdim=True)
        energy_j = flight_energy_j(move_m * room, settings.episode.slot_s, settings.uav)
        features = after_features(situation, weights, backlog, settings)
        return Aftermath(features, groups, situation.goes_on), energy_j

    def update(self, sample: Sample, progress: float) -> Tensor:
        """One step on every network. `progress` runs from 0 to 1. Returns the critics' and the actors' loss."""
        settings, learner, situation = self._settings, self._learner, sample.situation
        state, groups = sample.truth or situation.state, groups_of(situation)
        decision = self.policy(situation, groups, settings, self.generator)
        service = serve(state, decision.options, settings)
        backlog = (decision.chances[..., None] * service.backlog).sum(dim=0)
        after, energy_j = self.aftermath(situation, groups, decision.options.move_m, backlog)
        temperature = self.log_temperature.detach().exp()

        def soft_value(critics: Critics, indicator: Indicator) -> Tensor:
            scores = score(state, service, energy_j, settings, indicator)
            shaped = reward(scores, settings.reward) - relative_costs(scores, settings) @ self.multipliers  # Eq. 56.
            return (decision.chances * shaped).sum(dim=0) + learner.discount * critics(after).amin(dim=0) - decision.log_probs @ temperature

        with torch.no_grad():
            target = soft_value(self._targets, reaches)  # Eq. 57, with the exact reward.
        errors = (self._critics(sample.before) - target) * sample.before.goes_on
        critic_loss = errors.square().mean()  # Eq. 58.
        sharpness = SHARPNESS[0] * (SHARPNESS[1] / SHARPNESS[0]) ** progress
        actor_loss = -soft_value(self._critics, smooth_indicator(sharpness)).mean()  # Eq. 59.

        self._optimiser.zero_grad()
        for loss, weights in ((critic_loss, self._critic_weights), (actor_loss, self._actor_weights)):
            loss.backward(inputs=weights)
            nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM, foreach=True)
        self.log_temperature.grad = -(decision.log_probs.detach().mean(dim=0) + self._target_entropy)  # Eq. 60.
        schedule = min(1.0, 0.05 + 50 * progress) * (0.51 + 0.49 * math.cos(math.pi * progress))
        self._optimiser.param_groups[0]["lr"] = learner.learning_rate * schedule
        self._optimiser.step()
        with torch.no_grad():
            self.log_temperature.clamp_(math.log(1e-5), 0)
            torch._foreach_lerp_(self._target_weights, self._critic_weights, learner.target_rate)  # Eq. 64.
        return torch.stack([critic_loss, actor_loss]).detach()
