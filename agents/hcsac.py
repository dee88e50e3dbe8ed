"""HC-SAC (eqs. 51-64).

The twin knows the slot exactly, so each critic learns only what the slot leaves behind:

    Q_j(s, a) = shaped reward(s, a) + discount * W_j(backlog and UAV position after a).

The actors therefore get the slot's exact gradient, and each sample is shaped with the multipliers of the moment.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from agents.actors import BeamPolicy
from agents.features import AFTER_FEATURES, LUCK, Situation, after_features, probe_weights
from agents.learner import VALUE_SCALE, Descent, Learner, Setup, Temperatures, follow, frozen_copy
from agents.multipliers import Multipliers, relative_costs, relative_errors
from agents.networks import CarNetwork, Groups
from agents.replay import Replay
from agents.smoothing import smooth_indicator
from twin.action import Action
from twin.environment import Step
from twin.metrics import Metrics
from twin.settings import TwinSettings
from twin.slot import Indicator, SlotState, mean_over_active, reaches, reward, score, serve
from twin.uav import flight_energy_j, limit_move

INITIAL_TEMPERATURE, TEMPERATURE_RATE = 0.1, 5e-3
SHARPNESS = (2.0, 8.0)
"""Of the smoothed indicators, at the start and at the end of training."""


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
        self.luck_network = CarNetwork(len(LUCK), width, 1, 1, generator)
        self.network = CarNetwork(AFTER_FEATURES, width, 2, 2, generator, copies=2)

    def forward(self, after: Aftermath) -> Tensor:
        """W_1 and W_2: [2, batch]. Zero after the last slot, where eq. 57 would bootstrap."""
        level, slope = self.network(after.features, after.groups)[0].unbind(dim=-1)
        delay = after.features[..., -2]
        return VALUE_SCALE * after.goes_on * mean_over_active(level + slope * delay, after.groups.users[..., 0])

    def luck(self, situation: Situation) -> Tensor:
        """The part of a slot's reward that the direct links explain: [batch].

        No action changes those links, so leaving this part out of W changes no gradient of the actors. It removes most
        of the noise under which the worth of the UAV's position would be lost.
        """
        state = situation.state
        groups = Groups.of(torch.ones_like(state.active), state.active, state.queue.shape[-1])
        each = self.luck_network(situation.features[..., LUCK], groups)[0][0, ..., 0]
        return VALUE_SCALE * mean_over_active(each, groups.users[..., 0])


def aftermath(
    situation: Situation, move_m: Tensor, backlog: Tensor, settings: TwinSettings
) -> tuple[Aftermath, Tensor]:
    """What an action leaves behind, and the energy of its move. Differentiable in the move and the backlog."""
    move_m = limit_move(move_m, settings.max_move_m)
    weights = probe_weights(move_m, settings)
    room = (weights * situation.room).sum(dim=-1, keepdim=True) / weights[:, 1:].sum(dim=-1, keepdim=True)
    energy_j = flight_energy_j(move_m * room, settings.episode.slot_s, settings.uav)
    return Aftermath(
        after_features(situation, weights, backlog, settings), situation.groups, situation.goes_on
    ), energy_j


class HcSac(Learner):
    """Twin critics with targets, a tuned temperature for each level, and three constraint multipliers."""

    policy: BeamPolicy

    def __init__(self, policy: BeamPolicy, setup: Setup) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy = policy
        self._critics = Critics(learner.width // 2, self.initialiser).to(device)
        self._targets = frozen_copy(self._critics)
        self._actor_descent = Descent(policy, learner.learning_rate)
        self._critic_descent = Descent(self._critics, learner.learning_rate)
        entropies = [learner.high_entropy, learner.low_entropy]
        self._temperatures = Temperatures(entropies, INITIAL_TEMPERATURE, TEMPERATURE_RATE, device)
        self._multipliers = Multipliers(learner.max_multiplier)
        self._replay: Replay[Sample] = Replay(learner.replay_slots, self.generator, len(set(setup.scenarios)))
        self._before: Aftermath | None = None

    def explore(self, seen: Situation, settings: TwinSettings) -> Action:
        self._action = self.policy.decide(seen, settings, self.generator).choice.action
        return self._action

    def remember(self, seen: Situation, step: Step, next_seen: Situation | None, settings: TwinSettings) -> None:
        after, _ = aftermath(seen, self._action.move_m, step.service.backlog, settings)
        before = self._before or replace(after, goes_on=0 * after.goes_on)  # Nothing leads to the first slot.
        self._replay.add(Sample(before, seen, step.truth.state if settings.radio.csi_error else None), settings)
        self._before = after if next_seen else None

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        self._multipliers.update(relative_errors(metrics, settings))
        self.policy.multipliers.copy_(torch.from_numpy(self._multipliers.values))

    def learn(self, progress: float) -> None:
        sample, settings = self._replay.sample(self.learner.batch_size)
        situation, state = sample.situation, sample.truth or sample.situation.state
        decision = self.policy.decide(situation, settings, self.generator)
        options, chances = decision.choice.options, decision.choice.chances
        service = serve(state, options, settings)
        after, energy_j = aftermath(situation, options.move_m, (chances[..., None] * service.backlog).sum(0), settings)
        temperatures = self._temperatures.values

        def soft_value(critics: Critics, indicator: Indicator) -> Tensor:
            scores = score(state, service, energy_j, settings, indicator)
            penalty = relative_costs(scores, settings) @ self.policy.multipliers
            shaped = reward(scores, settings.reward) - penalty  # Eq. 56.
            future = self.learner.discount * critics(after).amin(dim=0)
            return (chances * shaped).sum(dim=0) + future - decision.log_probs @ temperatures

        with torch.no_grad():
            target = soft_value(self._targets, reaches)  # Eq. 57, with the exact reward.
        errors = self._critics(sample.before) + self._critics.luck(situation) - target
        critic_loss = (errors * sample.before.goes_on).square().mean()  # Eq. 58.
        self._critic_descent.step(critic_loss, progress)
        actor_loss = -soft_value(self._critics, smooth_indicator(SHARPNESS, progress)).mean()  # Eq. 59.
        self._actor_descent.step(actor_loss, progress)
        self._temperatures.tune(decision.log_probs)
        follow(self._targets, self._critics, self.learner.target_rate)
        self.vitals = {"critic_loss": critic_loss.detach(), "actor_loss": actor_loss.detach()}
        self.vitals |= {"high_temperature": temperatures[0], "low_temperature": temperatures[1]}
