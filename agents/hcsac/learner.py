"""HC-SAC's update (eqs. 51-64): soft actor-critic (Haarnoja et al., 2018) with Lagrange multipliers.

The paper's critics learn Q(s, a) from rewards. The twin knows the slot exactly, so ours learn only the value W of the
post-decision state, and the actors get the slot's exact gradient:

    Q_j(s, a) = shaped reward(s, a) + discount * W_j(the UAV's place and the backlog after a).
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from agents.hcsac.critics import Critics, PostDecisionState, post_decision_state
from agents.networks.actors import BeamPolicy, Decision
from agents.networks.features import Features
from agents.optimiser.backlog import DelayForecast
from agents.optimiser.objective import Objective, overheard_packets
from agents.optimiser.smoothing import smooth_indicator, smooth_within
from agents.training.graphs import LearnerGraphs
from agents.training.learner import Learner, Setup
from agents.training.multipliers import Multipliers, limited_leaks, penalty, relative_errors
from agents.training.optimisers import Optimiser, Temperatures, frozen_copy, polyak_update
from startwin_core.tensors import map_tensors, mean_over_active, tensor_record
from twin.control.action import Action
from twin.environment import Step
from twin.radio.coding import choose_rates
from twin.radio.rates import Received, ReceivedPowers
from twin.radio.slot import Service, receive_truly, send_at, share_out
from twin.radio.state import SlotState
from twin.service.goal import Goal
from twin.service.metrics import Metrics
from twin.service.queues import backlog_by_age, delay_slots
from twin.service.reward import Indicator, reaches, score
from twin.settings import TwinSettings

SHARPNESS, SHARPENING = 2.0, 4.0
"""Of the smoothed indicators, at first and as a factor by the end. Sharper is truer, but its gradient is narrower."""

EVEN_WEIGHT = 0.2
"""Shared evenly among the options, so that each can still improve. More takes capacity from the chosen one."""
FORECAST_WEIGHT = 0.1
"""Of the forecast's loss, whose layers the beams share."""
LOOK_AHEAD_WEIGHT = 10.0
"""Of the bonus for capacity within reach. More leaves local optima sooner, and overrules the critics more."""


@tensor_record
class Sample:
    """A slot, and the post-decision state that led to it. No action is stored: the update samples a fresh one."""

    before: PostDecisionState
    backlog: Tensor
    features: Features
    truth: SlotState | None
    """The true channels, where the estimates differ. They score the action and never reach the actors."""
    backlog_by_age: Tensor | None


class HcSac(Learner):
    """Twin critics with targets, a tuned temperature for each level, and the constraint multipliers."""

    policy: BeamPolicy
    diagnostic_names = ("critic_loss", "actor_loss", "high_temperature", "low_temperature")
    unsaved = (*Learner.unsaved, "_goals", "_sample", "_before", "_after", "_proposed")

    def __init__(self, policy: BeamPolicy, setup: Setup) -> None:
        super().__init__(setup)
        learner, device = setup.learner, setup.device
        self.policy, self._goals = policy, {each: Goal(each, setup.reward, device) for each in setup.scenarios}
        self._critics = Critics(learner.width // 2, self.initialiser, policy.delivery).to(device)
        self._targets = frozen_copy(self._critics)
        self._actor_optimiser = Optimiser(policy, learner.learning_rate)
        self._critic_optimiser = Optimiser(self._critics, learner.learning_rate)
        self._temperatures = Temperatures([learner.high_entropy, learner.low_entropy], device)
        self._multipliers = Multipliers(learner.max_multiplier)
        self._keeps_truth = any(scenario.hides_truth or scenario.radio.chooses_rates for scenario in setup.scenarios)
        self._sample = LearnerGraphs(self._sample_action, self.generator)
        self._before: tuple[PostDecisionState, Tensor, Tensor | None] | None = None

    def _sample_action(self, seen: Features, settings: TwinSettings) -> tuple[Action, PostDecisionState]:
        action = self.policy.decide(seen, self.generator, settings).action
        return action, post_decision_state(seen, action.move_m, settings)[0]

    def explore(self, seen: Features, settings: TwinSettings) -> Action:
        action, self._proposed = self._sample(seen, settings=settings)
        return action

    def remember(self, seen: Features, step: Step, next_seen: Features | None, settings: TwinSettings) -> None:
        """The high level's clock is the slot: each frame leads back to the last slot's move, and to its own backlog."""
        frame, backlogs = step.truth.frame, (step.service.backlog, step.backlog_by_age)
        if not frame:
            self._after = self._proposed
        # Nothing leads to the first slot.
        before, left, left_by_age = self._before or (replace(self._after, not_done=0 * self._after.not_done), *backlogs)
        truth = step.truth.state if self._keeps_truth else None
        self.replay.add(Sample(before, left, seen, truth, left_by_age), settings)
        self._before = (self._after if step.ends_slot else before, *backlogs) if next_seen else None

    def review(self, metrics: Metrics, settings: TwinSettings) -> None:
        """Eqs. 61-63, on the signed errors of whole episodes. As printed, the multipliers could only grow."""
        self._multipliers.update(relative_errors(metrics, settings))
        self.policy.multipliers.copy_(torch.from_numpy(self._multipliers.values))

    def update(self, batch: Sample, progress: Tensor, settings: TwinSettings) -> Tensor:
        goal, state = self._goals[settings], batch.truth or batch.features.state
        features = replace(batch.features, goal=goal)
        discount, multipliers, temperatures = self.learner.discount, self.policy.multipliers, self._temperatures.values

        # 1. Sample both options from the actors, and play them on the slot model.
        decision = self.policy.decide(features, self.generator, settings)
        options, probabilities = decision.options, decision.probabilities
        reception, shares = decision.reception, options.power_w / settings.radio.power_w
        if batch.truth:
            reception = receive_truly(state, options.beta, options.phases, shares, reception, settings)
        service = smooth_service = share_out(reception, shares, state.queue, settings)
        sharpness = SHARPNESS * (progress * math.log(SHARPENING)).exp()
        if settings.radio.chooses_rates:  # They are chosen on the estimates, and meet the true rates.
            rates = choose_rates(*decision.reception.rates_bps(shares, settings.radio), state.queue, settings)
            smooth_service = send_at(*rates, service, state.queue, settings, smooth_within(sharpness))
            service = send_at(*rates, service, state.queue, settings)
        after, energy_j = post_decision_state(features, options.move_m, settings)
        next_value = self._targets(after, settings)
        forecast, chances = map_tensors(
            lambda twins: discount * twins.detach().mean(dim=0), (next_value.forecast, next_value.later_chances)
        )
        entropy_bonus = -decision.log_probs @ temperatures

        def q_value(service: Service, indicator: Indicator = reaches) -> Tensor:
            scores = score(
                service.rate_bps,
                service.leak_bps,
                state.queue,
                state.active_users,
                energy_j / settings.episode.frames,
                settings,
                indicator,
                service.fates,
            )
            # Eq. 56, with today's multipliers. Algorithm 1 would keep those of the time when the slot was stored.
            shaped_reward = goal.reward(scores, settings) - penalty(
                scores, limited_leaks(service, scores, state.queue, settings), multipliers, settings
            )
            by_age = None if state.queue_by_age is None else backlog_by_age(state.queue_by_age, service.backlog)
            # The lower of the twin critics, against overestimation.
            return shaped_reward + discount * next_value.with_backlog(service.backlog, by_age, multipliers, goal).amin(
                dim=-2
            )

        # 2. The soft target (eq. 57). With exact channels it takes the best powers that it can find, as in Q-learning.
        with torch.no_grad():
            exact_q = q_value(service)
            if batch.truth or decision.enumerated:
                target = (probabilities * exact_q).sum(dim=0)
            else:
                objective = Objective(state, multipliers, forecast, goal, chances)
                target = _best_shared_q(reception, objective, q_value).maximum(exact_q.amax(dim=0))
            target = target + entropy_bonus

        # 3. The critics (eq. 58), at the post-decision state that led to this slot.
        values = self._critics(batch.before, settings).with_backlog(
            batch.backlog, batch.backlog_by_age, multipliers, goal
        )
        errors = values + self._critics.control_variate(features) - target
        critic_loss = (errors * batch.before.not_done).square().mean()
        self._critic_optimiser.step(critic_loss, progress)

        # 4. The actors (eq. 59). The reward's indicators have no slope, so each option climbs a smoothed Q.
        smooth_q = q_value(smooth_service, smooth_indicator(sharpness))
        if goal.packet_price:  # And it has a slope where a user is overheard.
            smooth_q = smooth_q + goal.packet_price * mean_over_active(
                overheard_packets(service, state.queue, settings), state.active_users
            )
        option_weights = probabilities.detach().lerp(
            torch.full_like(probabilities, 1 / len(probabilities)), EVEN_WEIGHT
        )
        options_value = (option_weights * smooth_q).sum(dim=0)
        # The choice between the options follows the exact Q. This term is 0, and only its gradient counts.
        choice_value = ((probabilities - probabilities.detach()) * exact_q).sum(dim=0)
        # Not in the paper: the critics know only the places that the UAV has been to.
        look_ahead_bonus = after.not_done * after.mean_over_users("look_ahead") / settings.episode.slot_units
        actor_loss = -(options_value + choice_value + entropy_bonus + LOOK_AHEAD_WEIGHT * look_ahead_bonus).mean()
        self._actor_optimiser.step(actor_loss + _forecast_loss(decision, forecast, chances, state, settings), progress)

        # 5. A temperature for each level (eq. 60), and the target critics (eq. 64).
        self._temperatures.tune(decision.log_probs, progress)
        polyak_update(self._targets, self._critics, self.learner.target_rate)
        return torch.stack([critic_loss.detach(), actor_loss.detach(), *temperatures])


def _best_shared_q(reception: Received, objective: Objective, q_value: Callable[[Service], Tensor]) -> Tensor:
    """Q under the shared option's beams, with the split of the power that enumeration finds."""
    shared = map_tensors(lambda both: both[0], reception)
    level = shared.shares.sum(dim=-1, keepdim=True) if isinstance(shared, ReceivedPowers) else None
    shares = objective.best_shares(shared) if level is None else level * objective.best_shares(shared.at_level(level))
    return q_value(share_out(shared, shares, objective.state.queue, objective.settings))


def _forecast_loss(
    decision: Decision, critics: DelayForecast, chances: Tensor | None, state: SlotState, settings: TwinSettings
) -> Tensor | float:
    """How far the actor's forecast is from the critics', for the whole of each queue and for a part of it."""
    if decision.forecast is None:
        return 0.0
    delay = delay_slots(state.queue, settings.service)
    delays, scale = torch.stack([delay, 0.3 * delay]), settings.queue_units**2
    loss = FORECAST_WEIGHT * nn.functional.smooth_l1_loss(scale * decision.forecast(delays), scale * critics(delays))
    if decision.later_chances is None or chances is None:
        return loss
    return loss + nn.functional.mse_loss(decision.later_chances, chances)
