"""HC-SAC's two actors (eqs. 49-50)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.classical.fixed import random_phases
from agents.networks.actors import (
    HIGH_HEADS,
    LEVEL_PRIOR,
    BeamPolicy,
    Decision,
    high_level_gaussian,
    low_level_mask,
    over_users,
)
from agents.networks.features import INPUTS, RESULT_FEATURES, Features, result_features
from agents.networks.gaussian import Gaussian
from agents.networks.layers import CarNetwork, OptionalHeads
from agents.optimiser.backlog import FORECAST_TERMS, DelayForecast
from agents.optimiser.objective import Objective
from agents.policy import Proposals
from startwin_core.layout import Layout
from startwin_core.tensors import constant, map_tensors, mean_over_active
from twin.control.action import (
    MARGINS,
    Action,
    high_level_layout,
    precoded,
    to_beta,
    to_margins_db,
    to_move_m,
    to_total_w,
)
from twin.control.beam_action import (
    Choice,
    beam_phases,
    low_level_layout,
    only_the_best,
    sparse_shares,
)
from twin.control.observation import Observation
from twin.radio.rates import Received, Reception
from twin.radio.slot import receive
from twin.scene import Scene
from twin.settings import TwinSettings

Frozen = Literal["path", "split", "phases", "surface"]
"""The control that one of Table 5's structural schemes does not learn."""
FIXED_PATH_MPS = 8.0
MAX_ADVANTAGE = 2.0
"""Bound on the model's estimate of what the single-user option gains. Beyond it, tanh would leave no gradient."""
BEAM_HEADS = Layout("beams", "beams_spread", "single_user_pull", ("forecast", FORECAST_TERMS))
SLOT_HEADS = Layout("single_user", "single_user_spread", ("levels", 2), "level_spread")
POWER_HEADS = Layout("logits", "logits_spread", ("slot", SLOT_HEADS.size))
ARRAY_HEADS = Layout("loads", "noise")


class _Options(NamedTuple):
    """The shared and the single-user option, before the choice between them."""

    actions: Action
    reception: Received
    forecast: DelayForecast
    objective: Objective
    single_user: Gaussian
    high_log_probs: Tensor
    low_log_probs: dict[str, Tensor]


def array_outputs(outputs: Tensor, features: Features) -> dict[str, Tensor]:
    """Each car's load and the slot's noise, in [-1, 1]. They are not sampled: the slot model gives their gradient."""
    heads = ARRAY_HEADS.split(outputs)
    return {"loads": heads["loads"].tanh(), "noise": mean_over_active(heads["noise"], features.state.active).tanh()}


def margins_db(outputs: Tensor, settings: TwinSettings) -> Tensor:
    """From [batch, cars, 2] to [batch, 2, users]. The true channels give their gradient."""
    return to_margins_db(outputs[:, : settings.vehicles.users].mT.tanh(), settings)


class HighLevel(BeamPolicy):
    """The high-level actor, which gives the move and beta."""

    def __init__(self, width: int, generator: torch.Generator, frozen: Frozen | None, delivery: bool) -> None:
        super().__init__(delivery)
        self.frozen = frozen
        self.high = CarNetwork(self.inputs.size, width // 2, 1, HIGH_HEADS.size, generator)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Features:
        features = super().perceive(observation, scene, rngs)
        if self.frozen == "path" and scene.mission:
            return replace(
                features, given_move_m=scene.airspace.straight_move_m(observation.uav_xyz_m, observation.slot)
            )
        return replace(features, given_phases=random_phases(rngs, scene)) if self.frozen == "phases" else features

    def high_level(
        self, features: Features, generator: torch.Generator | None, settings: TwinSettings
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The move, beta, and their outputs' log densities."""
        outputs = self.high(features.inputs, features.groups)[0][0]
        squashed, log_probs = high_level_gaussian(outputs, features, settings).squashed(generator)
        parts = high_level_layout(settings).split(squashed)
        move_m, beta = to_move_m(parts["move"], settings), to_beta(parts["beta"])
        if features.given_move_m is not None:
            move_m = features.given_move_m
        elif self.frozen == "path":
            eastwards_m = (FIXED_PATH_MPS * settings.episode.slot_s, 0.0, 0.0)[: settings.move_size]
            move_m = constant(eastwards_m, beta.device).expand_as(move_m)
        return move_m, torch.full_like(beta, 0.5) if self.frozen == "split" else beta, log_probs


class HierarchicalPolicy(HighLevel):
    """The high-level actor gives the move and beta, and the low-level actor two options and the choice between them.

    In the shared option it weights the beams, sees what they would deliver, and shares out the power. The single-user
    option gives one user all the power and the whole surface. For the choice, it forecasts each backlog's delay.
    """

    def __init__(
        self, width: int, generator: torch.Generator, precoding: bool, margins: bool, frozen: Frozen | None = None
    ) -> None:
        super().__init__(width, generator, frozen, delivery=False)
        self.low_beams = CarNetwork(INPUTS.size + 1, width, 2, BEAM_HEADS.size, generator)
        self.low_power = CarNetwork(width + RESULT_FEATURES.size, width, 1, POWER_HEADS.size, generator)
        self.low_array = OptionalHeads(width, ARRAY_HEADS.size, generator, precoding)
        self.low_margins = OptionalHeads(width, len(MARGINS), generator, margins)

    def propose(self, seen: Features, settings: TwinSettings) -> Proposals:
        """Both options, and the shared one again at equal powers, from where a user that got none can be reached."""
        options, active = self._options(seen, None, settings), seen.state.active_users
        starts = map_tensors(lambda both: torch.cat([both, both[:1]]), options.actions)
        starts.power_w[-1] = mean_over_active(starts.power_w[0], active)[:, None] * active
        return Proposals(replace(starts, move_m=options.actions.move_m), options.forecast)

    def decide(self, features: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        options, layout = (
            self._options(features, generator, settings),
            low_level_layout(settings).without(*ARRAY_HEADS.sizes, *MARGINS),
        )
        # The slot model estimates what the single-user option gains, and the actor learns a correction to that.
        with torch.no_grad():
            shares = options.actions.power_w / settings.radio.power_w
            shared, single = options.objective.user_values(options.reception, shares).mean(dim=-1)
        mean = options.single_user.mean + (single - shared).clamp(-MAX_ADVANTAGE, MAX_ADVANTAGE)
        single_user, log_prob = Gaussian(mean, options.single_user.spread).squashed(generator)

        low_log_probs = layout.join(options.low_log_probs | {"single_user": log_prob})
        low_log_prob = mean_over_active(low_log_probs, low_level_mask(features, layout))
        log_probs = torch.stack([options.high_log_probs.mean(dim=-1), low_log_prob], dim=-1)
        return Decision(
            options.actions,
            Choice(options.actions, single_user).probabilities,
            log_probs,
            options.reception,
            options.forecast,
        )

    def _options(self, features: Features, generator: torch.Generator | None, settings: TwinSettings) -> _Options:
        state, groups, users = features.state, features.groups, settings.vehicles.users
        move_m, beta, high_log_probs = self.high_level(features, generator, settings)

        # The beams, given each car's share of the surface.
        own_share = groups.sides @ torch.stack([beta, 1 - beta], dim=-1)[..., None]
        outputs, hidden = self.low_beams(torch.cat([features.inputs, 2 * own_share - 1], dim=-1), groups)
        heads = BEAM_HEADS.split(outputs[0])
        weights, beam_log_probs = Gaussian(heads["beams"], heads["beams_spread"]).squashed(generator)
        forecast = DelayForecast.of(heads["forecast"][:, :users], features.not_done, settings)
        objective = Objective(state, self.multipliers, map_tensors(Tensor.detach, forecast), features.goal.built_in)
        chosen = self._single_user(features, objective)
        beta, phases = self._surfaces(features, beta, weights, chosen, heads["single_user_pull"].tanh(), settings)
        reception = receive(state, beta, phases, settings)

        # The powers, given what the shared beams deliver.
        results = result_features(map_tensors(lambda both: both[0], reception), state.queue, settings)
        outputs, hidden = self.low_power(torch.cat([hidden[0], results], dim=-1), groups)
        heads = POWER_HEADS.split(outputs[0])
        logits, logit_log_probs = Gaussian(heads["logits"][:, :users], heads["logits_spread"][:, :users]).squashed(
            generator
        )
        heads = SLOT_HEADS.split(over_users(heads["slot"], features))
        levels, level_log_probs = Gaussian(heads["levels"].T + LEVEL_PRIOR, heads["level_spread"]).squashed(generator)
        power_w = torch.stack([sparse_shares(logits, state.active_users), chosen]) * to_total_w(levels, settings)
        actions = Action(move_m, beta, phases, power_w)
        if settings.radio.has_array:
            actions = precoded(actions, array_outputs(self.low_array(hidden), features), settings)
        if settings.radio.chooses_rates:
            actions = replace(actions, margins_db=margins_db(self.low_margins(hidden), settings).expand(2, -1, -1, -1))
        if settings.needs_matrix:
            reception = receive(state, beta, phases, settings, actions.streams)
        return _Options(
            actions=actions,
            reception=reception,
            forecast=forecast,
            objective=objective,
            single_user=Gaussian(heads["single_user"], heads["single_user_spread"]),
            high_log_probs=high_log_probs,
            low_log_probs={"beams": beam_log_probs, "logits": logit_log_probs, "level": level_log_probs[0]},
        )

    @torch.no_grad()
    def _single_user(self, features: Features, objective: Objective) -> Tensor:
        """1 for the user who would gain the most from having everything: [batch, users]."""
        state, snrs, settings = features.state, features.best_snrs, objective.settings
        if self.frozen in ("phases", "surface"):
            fixed = receive(state, torch.full_like(features.not_done, 0.5), features.given_phases, settings)
            snrs = fixed.by_user(settings.radio).lit_snrs
        all_or_nothing = constant((((1.0,),), ((0.0,),)), snrs.device)
        everything, nothing = objective.user_values(Reception(snrs.unsqueeze(-3)), all_or_nothing, apart=True)
        return only_the_best(everything - nothing, state.active_users)

    def _surfaces(
        self, features: Features, beta: Tensor, weights: Tensor, chosen: Tensor, pull: Tensor, settings: TwinSettings
    ) -> tuple[Tensor, Tensor | None]:
        """Both options' beta and phases. For the single user, `pull` sets how far beta goes its way, and the nulls."""
        state, users = features.state, settings.vehicles.users
        towards = torch.where(state.reflect_side[:, :users], chosen, -chosen)
        single_beta = beta if self.frozen == "split" else to_beta((towards * (1 + pull[:, :users])).sum(dim=-1))
        beta = torch.stack([beta, single_beta])
        if self.frozen in ("phases", "surface"):
            return beta, map_tensors(lambda phases: phases.expand(2, *phases.shape), features.given_phases)
        weights = torch.stack([weights, torch.cat([2 * chosen - 1, pull[:, users:]], dim=-1)])
        return beta, beam_phases(state, features.statistics, beta, weights, settings)
