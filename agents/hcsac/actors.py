"""HC-SAC's two actors (eqs. 49-50)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.classical.fixed import random_phases
from agents.networks.actors import (
    HIGH_OUTPUTS,
    LEVEL_PRIOR,
    BeamPolicy,
    Decision,
    high_level_gaussian,
    low_level_mask,
    over_users,
)
from agents.networks.features import INPUTS, RESULT_FEATURES, Features, result_features
from agents.networks.layers import CarNetwork
from agents.optimiser.objective import FORECAST_TERMS, DelayForecast, Objective
from agents.policy import Proposals, squash
from startwin_core.tensors import constant, map_tensors, mean_over_active
from twin.control.action import Action, to_beta, to_move_m, to_total_w
from twin.control.beam_action import Choice, beam_phases, only_the_best, sparse_shares
from twin.control.observation import Observation
from twin.radio.rates import Reception
from twin.radio.slot import receive
from twin.scene import Scene
from twin.settings import TwinSettings

Frozen = Literal["path", "split", "phases", "surface"]
"""The control that one of Table 5's structural schemes does not learn."""
FIXED_PATH_MPS = 8.0


class _Draft(NamedTuple):
    """Both options, before the choice between them."""

    options: Action
    reception: Reception
    forecast: DelayForecast
    objective: Objective
    focus_gaussian: tuple[Tensor, Tensor]
    high_log_probs: Tensor
    low_log_probs: list[Tensor]


class HierarchicalPolicy(BeamPolicy):
    """The high-level actor gives the move and beta.

    The low-level actor then weights the beams, sees what they would deliver, and shares out the power. It also readies
    a slot that gives all the power and the whole surface to one user, and chooses between the two. For that choice, it
    forecasts the delay that each user's backlog would cause.
    """

    def __init__(self, width: int, generator: torch.Generator, frozen: Frozen | None = None) -> None:
        super().__init__()
        self.frozen = frozen
        self.high = CarNetwork(INPUTS, width // 2, 1, HIGH_OUTPUTS, generator)
        self.low_beams = CarNetwork(INPUTS + 1, width, 2, 3 + FORECAST_TERMS, generator)
        self.low_power = CarNetwork(width + RESULT_FEATURES, width, 1, 7, generator)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Features:
        situation = super().perceive(observation, scene, rngs)
        return replace(situation, given_phases=random_phases(rngs, scene)) if self.frozen == "phases" else situation

    def propose(self, seen: Features, settings: TwinSettings) -> Proposals:
        """Both options, and the first again at equal powers, from where a user that got none can still be reached."""
        draft, active = self._draft(seen, None, settings), seen.state.active_users
        starts = map_tensors(lambda both: torch.cat([both, both[:1]]), draft.options)
        starts.power_w[2] = mean_over_active(starts.power_w[0], active)[:, None] * active
        return Proposals(replace(starts, move_m=draft.options.move_m), draft.forecast)

    def decide(self, situation: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        options, reception, forecast, objective, (lean, spread), high, low = self._draft(situation, generator, settings)
        with torch.no_grad():
            shared, focused = objective.user_values(reception, options.power_w / settings.radio.power_w).mean(dim=-1)
        estimate = (focused - shared).clamp(-2, 2)[:, None]  # The actor learns a correction to it.
        focus, focus_log_prob = squash((lean + estimate, spread), generator)
        low_log_prob = mean_over_active(torch.cat([*low, focus_log_prob], dim=-1), low_level_mask(situation, settings))
        log_probs = torch.stack([high.mean(dim=-1), low_log_prob], dim=-1)
        return Decision(Choice(options, focus[:, 0]), log_probs, reception, forecast)

    def _draft(self, situation: Features, generator: torch.Generator | None, settings: TwinSettings) -> _Draft:
        state, groups, features, users = situation.state, situation.groups, situation.features, settings.vehicles.users
        high, high_log_prob = squash(
            high_level_gaussian(self.high(features, groups)[0][0], situation, settings), generator
        )
        move_m, beta = to_move_m(high[:, :2], settings), to_beta(high[:, 2])
        if self.frozen == "path":
            move_m = constant((FIXED_PATH_MPS * settings.episode.slot_s, 0.0), beta.device).expand_as(move_m)
        elif self.frozen == "split":
            beta = torch.full_like(beta, 0.5)

        own_share = groups.sides @ torch.stack([beta, 1 - beta], dim=-1)[..., None]
        outputs, hidden = self.low_beams(torch.cat([features, 2 * own_share - 1], dim=-1), groups)
        weights, beam_log_prob = squash((outputs[0, ..., 0], outputs[0, ..., 1]), generator)
        forecast = DelayForecast.of(outputs[0, :, :users, 3:], situation.not_done, settings)
        objective = Objective(state, self.multipliers, replace(forecast, weights=forecast.weights.detach()), settings)
        leader = self._leader(situation, objective)
        beta, phases = self._surfaces(situation, beta, weights, leader, outputs[0, ..., 2].tanh(), settings)
        reception = receive(state, beta, phases, settings)

        results = result_features(map_tensors(lambda both: both[0], reception), state.queue, settings)
        outputs = self.low_power(torch.cat([hidden[0], results], dim=-1), groups)[0][0]
        logits, power_log_prob = squash((outputs[:, :users, 0], outputs[:, :users, 1]), generator)
        lean, focus_spread, *levels, level_spread = over_users(outputs[..., 2:], situation).T[..., None]
        level, level_log_prob = squash((torch.stack(levels) + LEVEL_PRIOR, level_spread), generator)
        power_w = torch.stack([sparse_shares(logits, state.active_users), leader]) * to_total_w(level, settings)
        options = Action(move_m, beta, phases, power_w)
        low = [beam_log_prob, power_log_prob, *level_log_prob[: settings.radio.power_control]]
        return _Draft(options, reception, forecast, objective, (lean, focus_spread), high_log_prob, low)

    @torch.no_grad()
    def _leader(self, situation: Features, objective: Objective) -> Tensor:
        """1 for the user who would gain the most from having everything: [batch, users]."""
        state, snrs, settings = situation.state, situation.best_snrs, objective.settings
        if self.frozen in ("phases", "surface"):
            phases = situation.given_phases
            snrs = receive(state, torch.full_like(situation.not_done, 0.5), phases, settings).lit_snrs
        all_or_nothing = constant((((1.0,),), ((0.0,),)), snrs.device)
        everything, nothing = objective.user_values(Reception(snrs.unsqueeze(-3)), all_or_nothing, apart=True)
        return only_the_best(everything - nothing, state.active_users)

    def _surfaces(
        self, situation: Features, beta: Tensor, weights: Tensor, leader: Tensor, own: Tensor, settings: TwinSettings
    ) -> tuple[Tensor, Tensor | None]:
        """Both options' beta and phases. When focusing, `own` holds the leader's pull on beta and the nulling."""
        state, users = situation.state, settings.vehicles.users
        towards = torch.where(state.reflect_side[:, :users], leader, -leader)
        focused_beta = beta if self.frozen == "split" else to_beta((towards * (1 + own[:, :users])).sum(dim=-1))
        beta = torch.stack([beta, focused_beta])
        if self.frozen in ("phases", "surface"):
            return beta, map_tensors(lambda phases: phases.expand(2, *phases.shape), situation.given_phases)
        weights = torch.stack([weights, torch.cat([2 * leader - 1, own[:, users:]], dim=-1)])
        return beta, beam_phases(state, situation.bearings, beta, weights, settings)
