"""HC-SAC (eqs. 51-64).

The twin knows the slot exactly, so each critic learns only what the slot leaves behind:

    Q_j(s, a) = shaped reward(s, a) + discount * W_j(UAV position and backlog after a).

The actors therefore get the slot's exact gradient, and each sample is shaped with the multipliers of the moment.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from agents.hcsac.critics import Critics, PostDecisionState, PostDecisionValue, post_decision_state
from agents.networks.actors import BeamPolicy, Decision
from agents.networks.features import Features
from agents.optimiser.objective import DelayForecast, Objective
from agents.optimiser.smoothing import smooth_indicator
from agents.training.graphs import Graphed
from agents.training.learner import Learner, Optimiser, Setup, Temperatures, frozen_copy, polyak_update
from agents.training.multipliers import Multipliers, penalty, relative_errors
from startwin_core.tensors import map_tensors, mean_over_active, tensor_record
from twin.control.action import Action
from twin.environment import Step
from twin.radio.slot import Service, SlotState, receive, share_out
from twin.service.metrics import Metrics
from twin.service.queues import delay_slots
from twin.service.reward import Indicator, reaches, score
from twin.settings import TwinSettings

SHARPNESS, SHARPENING = 2.0, 4.0
"""Of the smoothed indicators: at first, and the factor by which training raises it."""
LEAST_ATTENTION = 0.1
"""The weight of an option that is never chosen, so that it can still improve."""
FORECAST_WEIGHT = 0.1
OPTIMISM = 10.0
"""The actor's bonus for the prospect of its next place. The critics know only the places that it has been to."""


@tensor_record
class Sample:
    """A slot's situation and what the slot before it left. No action is stored: the update makes a fresh one."""

    before: PostDecisionState
    backlog: Tensor
    situation: Features
    truth: SlotState | None
    """The true channels, where the estimates differ. They score the action and never reach the actors."""


class HcSac(Learner):
    """Twin critics with targets, a tuned temperature for each level, and three constraint multipliers."""

    policy: BeamPolicy
    diagnostic_names = ("critic_loss", "actor_loss", "high_temperature", "low_temperature")

    def __init__(self, policy: BeamPolicy, setup: Setup) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy, self._reward = policy, setup.reward
        self._critics = Critics(learner.width // 2, self.initialiser).to(device)
        self._targets = frozen_copy(self._critics)
        self._actor_optimiser = Optimiser(policy, learner.learning_rate)
        self._critic_optimiser = Optimiser(self._critics, learner.learning_rate)
        self._temperatures = Temperatures([learner.high_entropy, learner.low_entropy], device)
        self._multipliers = Multipliers(learner.max_multiplier)
        self._keeps_truth = any(scenario.radio.hides_truth for scenario in setup.scenarios)
        self._try_out = Graphed(self._sample_action, self.generator)
        self._before: tuple[PostDecisionState, Tensor] | None = None

    def _sample_action(self, seen: Features, settings: TwinSettings) -> tuple[Action, PostDecisionState]:
        action = self.policy.decide(seen, self.generator, settings).choice.action
        return action, post_decision_state(seen, action.move_m, settings)[0]

    def explore(self, seen: Features, settings: TwinSettings) -> Action:
        action, self._after = self._try_out(seen, settings=settings)
        return action

    def remember(self, seen: Features, step: Step, next_seen: Features | None, settings: TwinSettings) -> None:
        after, backlog = self._after, step.service.backlog
        # Nothing leads to the first slot.
        before, left = self._before or (replace(after, not_done=0 * after.not_done), backlog)
        self.replay.add(Sample(before, left, seen, step.truth.state if self._keeps_truth else None), settings)
        self._before = (after, backlog) if next_seen else None

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        self._multipliers.update(relative_errors(metrics, settings))
        self.policy.multipliers.copy_(torch.from_numpy(self._multipliers.values))

    def update(self, batch: Sample, progress: Tensor, settings: TwinSettings) -> Tensor:
        situation, state = batch.situation, batch.truth or batch.situation.state
        users, multipliers, temperatures = settings.vehicles.users, self.policy.multipliers, self._temperatures.values
        decision = self.policy.decide(situation, self.generator, settings)
        options, chances = decision.choice.options, decision.choice.chances
        reception = receive(state, options.beta, options.phases, settings) if batch.truth else decision.reception
        service = share_out(reception, options.power_w / settings.radio.power_w, state.queue, settings)
        after, energy_j = post_decision_state(situation, options.move_m, settings)
        worth: PostDecisionValue = self._targets(after, settings)
        forecast = replace(worth.forecast, weights=self.learner.discount * worth.forecast.weights.detach().mean(dim=0))

        def value(service: Service, indicator: Indicator = reaches) -> Tensor:
            rates = service.rate_bps, service.leak_bps
            scores = score(*rates, state.queue, state.active_users, energy_j, settings, indicator)
            shaped = self._reward(scores, settings) - penalty(scores, multipliers, settings)  # Eq. 56.
            return shaped + self.learner.discount * worth.with_backlog(service.backlog, multipliers, settings).amin(-2)

        entropy = -decision.log_probs @ temperatures
        with torch.no_grad():
            exact = value(service)
            target = (chances * exact).sum(dim=0)
            if not batch.truth:  # As in Q-learning, the backup takes the best split of the power that it can find.
                sharing = map_tensors(lambda both: both[0], reception)
                shares = Objective(state, multipliers, forecast, settings).best_shares(sharing)
                target = value(share_out(sharing, shares, state.queue, settings)).maximum(exact.amax(dim=0))
            target = target + entropy  # Eq. 57.
        estimates = self._critics(batch.before, settings).with_backlog(batch.backlog, multipliers, settings)
        errors = estimates + self._critics.luck(situation) - target
        critic_loss = (errors * batch.before.not_done).square().mean()  # Eq. 58.
        self._critic_optimiser.step(critic_loss, progress)

        # Eq. 59. Each option follows the smoothed reward, and the choice between them the exact one.
        attention = LEAST_ATTENTION + (1 - 2 * LEAST_ATTENTION) * chances.detach()
        smooth = value(service, smooth_indicator(SHARPNESS * (progress * math.log(SHARPENING)).exp()))
        hope = (
            OPTIMISM
            / settings.episode.slot_units
            * after.not_done
            * mean_over_active(after.features[:, :users, -1], state.active_users)
        )
        actor_loss = -((attention * smooth + (chances - chances.detach()) * exact).sum(dim=0) + entropy + hope).mean()
        self._actor_optimiser.step(actor_loss + _forecast_loss(decision, forecast, state, settings), progress)
        self._temperatures.tune(decision.log_probs, progress)
        polyak_update(self._targets, self._critics, self.learner.target_rate)
        return torch.stack([critic_loss.detach(), actor_loss.detach(), *temperatures])


def _forecast_loss(
    decision: Decision, critics: DelayForecast, state: SlotState, settings: TwinSettings
) -> Tensor | float:
    """How far the actor's forecast is from the critics', for the whole of each queue and for a part of it."""
    if decision.forecast is None:
        return 0.0
    delay = delay_slots(state.queue, settings.service)
    delays = torch.stack([delay, 0.3 * delay])
    scale = settings.episode.slot_units**2
    return FORECAST_WEIGHT * nn.functional.smooth_l1_loss(scale * decision.forecast(delays), scale * critics(delays))
