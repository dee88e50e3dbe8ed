"""The actors of the beam action: hierarchical (eqs. 49-50), and flat for the rivals and the ablation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.features import INPUTS, RESULT_FEATURES, Situation, digest, result_features
from agents.fixed import random_phases
from agents.graphs import Graphed
from agents.networks import CarNetwork
from agents.objective import FORECAST_TERMS, Forecast, Objective
from agents.places import PLACE_FEATURES, PROBES
from agents.policy import Policy, Proposals, squash
from twin.action import Action, to_beta, to_move_m, to_total_w
from twin.beam_action import Choice, beam_phases, from_beams, only_the_best, shares_without_crumbs
from twin.observation import Observation
from twin.scene import Scene
from twin.settings import TwinSettings
from twin.slot import Reception, receive
from twin.tensors import constant, map_tensors, mean_over_active

Frozen = Literal["path", "split", "phases", "surface"]
"""The control that one of Table 5's structural schemes does not learn."""
FIXED_PATH_MPS = 8.0
PROSPECT_PRIOR = 1500.0
"""An untrained actor already leans towards better prospects, so that its critics get to see them."""
LEVEL_PRIOR = -0.1
"""And it starts just under the full power, where the total has a gradient."""
HIGH_OUTPUTS = PLACE_FEATURES + 4


@dataclass(frozen=True)
class Decision:
    choice: Choice
    log_probs: Tensor
    """[batch, 2]: the mean log density of a high-level output, and of a low-level one."""
    reception: Reception
    """What the options deliver by the estimated channels."""
    forecast: Forecast | None = None


class _Draft(NamedTuple):
    """Both options, before the choice between them."""

    options: Action
    reception: Reception
    forecast: Forecast
    objective: Objective
    focus_gaussian: tuple[Tensor, Tensor]
    high_log_probs: Tensor
    low_log_probs: list[Tensor]


class BeamPolicy(Policy):
    def __init__(self) -> None:
        super().__init__()
        self._digest = Graphed(digest)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Situation:
        slot = observation.queue.new_full((), observation.slot)
        training = not torch.is_inference_mode_enabled()
        return self._digest(observation, slot, context=scene, allowed=training and not scene.has_own_law)

    def act(self, seen: Situation, settings: TwinSettings) -> Action:
        return self.decide(seen, None, settings).choice.action

    @abstractmethod
    def decide(self, situation: Situation, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        """Sample with `generator`, or act deterministically without one."""


def high_level_gaussian(outputs: Tensor, situation: Situation) -> tuple[Tensor, Tensor]:
    """Means and spreads, [batch, 3] each, of the move and beta, from outputs [batch, cars, HIGH_OUTPUTS].

    The network says what each car's link is worth, and each probe is scored by what would change there. So the move
    turns with the city, and no map can be memorised.
    """
    places, (worths, rest) = situation.outlook.places, outputs.split_with_sizes([PLACE_FEATURES, 4], dim=-1)
    worths = torch.add(constant((0.0,) * (PLACE_FEATURES - 1) + (PROSPECT_PRIOR,), outputs.device), worths, alpha=24)
    changes = (places - places.mean(dim=1, keepdim=True)).flatten(-2)
    scores = torch.bmm(changes, worths.reshape(len(outputs), -1, 1)).squeeze(-1) / outputs.shape[-2]
    # Their spread is bounded, since a saturated softmax learns nothing.
    scores = scores * (1 + scores.square().mean(dim=-1, keepdim=True) / 4).rsqrt()
    reflect, transmit, _ = torch.bmm(situation.groups.means, rest).unbind(dim=-2)
    pace, move_spread, beta_spread, _ = (reflect + transmit).unbind(dim=-1)
    move = 2 * pace.tanh().exp()[:, None] * (scores.softmax(dim=-1) @ constant(PROBES, scores.device))
    mean = torch.cat([move, (reflect - transmit)[:, 3:]], dim=-1)
    return mean, torch.stack([move_spread, move_spread, beta_spread], dim=-1)


def low_level_mask(situation: Situation, settings: TwinSettings) -> Tensor:
    """Which of the beam weights, power logits, focus and total power belong to a seated car."""
    users = situation.state.active_users
    anyone = users.any(dim=-1, keepdim=True).expand(-1, 1 + settings.radio.power_control)
    return torch.cat([situation.state.active, users, anyone], dim=-1)


def _over_users(values: Tensor, situation: Situation) -> Tensor:
    """The mean of [batch, cars, outputs] over the seated users."""
    users = situation.groups.users
    return (values * users).sum(dim=1) / users.sum(dim=1).clamp(min=1)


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

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Situation:
        situation = super().perceive(observation, scene, rngs)
        return replace(situation, given_phases=random_phases(rngs, scene)) if self.frozen == "phases" else situation

    def propose(self, seen: Situation, settings: TwinSettings) -> Proposals:
        """Both options, and the first again at equal powers, from where a user that got none can still be reached."""
        draft, active = self._draft(seen, None, settings), seen.state.active_users
        starts = map_tensors(lambda both: torch.cat([both, both[:1]]), draft.options)
        starts.power_w[2] = mean_over_active(starts.power_w[0], active)[:, None] * active
        return Proposals(replace(starts, move_m=draft.options.move_m), draft.forecast)

    def decide(self, situation: Situation, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        options, reception, forecast, objective, (lean, spread), high, low = self._draft(situation, generator, settings)
        with torch.no_grad():
            shared, focused = objective.user_values(reception, options.power_w / settings.radio.power_w).mean(dim=-1)
        estimate = (focused - shared).clamp(-2, 2)[:, None]  # The actor learns a correction to it.
        focus, focus_log_prob = squash((lean + estimate, spread), generator)
        low_log_prob = mean_over_active(torch.cat([*low, focus_log_prob], dim=-1), low_level_mask(situation, settings))
        log_probs = torch.stack([high.mean(dim=-1), low_log_prob], dim=-1)
        return Decision(Choice(options, focus[:, 0]), log_probs, reception, forecast)

    def _draft(self, situation: Situation, generator: torch.Generator | None, settings: TwinSettings) -> _Draft:
        state, groups, features, users = situation.state, situation.groups, situation.features, settings.vehicles.users
        high, high_log_prob = squash(high_level_gaussian(self.high(features, groups)[0][0], situation), generator)
        move_m, beta = to_move_m(high[:, :2], settings), to_beta(high[:, 2])
        if self.frozen == "path":
            move_m = constant((FIXED_PATH_MPS * settings.episode.slot_s, 0.0), beta.device).expand_as(move_m)
        elif self.frozen == "split":
            beta = torch.full_like(beta, 0.5)

        own_share = groups.sides @ torch.stack([beta, 1 - beta], dim=-1)[..., None]
        outputs, hidden = self.low_beams(torch.cat([features, 2 * own_share - 1], dim=-1), groups)
        weights, beam_log_prob = squash((outputs[0, ..., 0], outputs[0, ..., 1]), generator)
        forecast = Forecast.of(outputs[0, :, :users, 3:], situation.goes_on)
        objective = Objective(state, self.multipliers, Forecast(forecast.weights.detach()), settings)
        leader = self._leader(situation, objective)
        beta, phases = self._surfaces(situation, beta, weights, leader, outputs[0, ..., 2].tanh(), settings)
        reception = receive(state, beta, phases, settings)

        results = result_features(map_tensors(lambda both: both[0], reception), state.queue, settings)
        outputs = self.low_power(torch.cat([hidden[0], results], dim=-1), groups)[0][0]
        logits, power_log_prob = squash((outputs[:, :users, 0], outputs[:, :users, 1]), generator)
        lean, focus_spread, *levels, level_spread = _over_users(outputs[..., 2:], situation).T[..., None]
        level, level_log_prob = squash((torch.stack(levels) + LEVEL_PRIOR, level_spread), generator)
        power_w = torch.stack([shares_without_crumbs(logits, state.active_users), leader]) * to_total_w(level, settings)
        options = Action(move_m, beta, phases, power_w)
        low = [beam_log_prob, power_log_prob, *level_log_prob[: settings.radio.power_control]]
        return _Draft(options, reception, forecast, objective, (lean, focus_spread), high_log_prob, low)

    @torch.no_grad()
    def _leader(self, situation: Situation, objective: Objective) -> Tensor:
        """1 for the user who would gain the most from having everything: [batch, users]."""
        state, snrs, settings = situation.state, situation.best_snrs, objective.settings
        if self.frozen in ("phases", "surface"):
            phases = situation.given_phases
            snrs = receive(state, torch.full_like(situation.goes_on, 0.5), phases, settings).snrs
        all_or_nothing = constant((((1.0,),), ((0.0,),)), snrs.device)
        everything, nothing = objective.user_values(Reception(snrs), all_or_nothing, apart=True)
        return only_the_best(everything - nothing, state.active_users)

    def _surfaces(
        self, situation: Situation, beta: Tensor, weights: Tensor, leader: Tensor, own: Tensor, settings: TwinSettings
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


class FlatPolicy(BeamPolicy):
    """One network, as deep as the low-level actor, gives the whole beam action at once."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 3, HIGH_OUTPUTS + 8, generator)

    def gaussian(self, situation: Situation, settings: TwinSettings) -> tuple[Tensor, Tensor]:
        """Means and spreads of the beam action's outputs, before squashing."""
        outputs = self.network(situation.features, situation.groups)[0][0]
        high, beams, power, pooled = outputs.split([HIGH_OUTPUTS, 2, 2, 4], dim=-1)
        pooled = _over_users(pooled, situation) + constant((0.0, 0.0, LEVEL_PRIOR, 0.0), outputs.device)
        focus_and_level = pooled.view(-1, 2, 2)[:, : 1 + settings.radio.power_control]
        high = torch.stack(high_level_gaussian(high, situation), dim=-1)
        mean, spread = torch.cat([high, beams, power[:, : settings.vehicles.users], focus_and_level], dim=1).unbind(-1)
        return mean, spread

    def sample(
        self, situation: Situation, generator: torch.Generator | None, settings: TwinSettings
    ) -> tuple[Tensor, Tensor]:
        """Squashed outputs, and the two levels' mean log densities."""
        outputs, log_prob = squash(self.gaussian(situation, settings), generator)
        low_log_prob = mean_over_active(log_prob[:, 3:], low_level_mask(situation, settings))
        return outputs, torch.stack([log_prob[:, :3].mean(dim=-1), low_log_prob], dim=-1)

    def to_action(self, situation: Situation, outputs: Tensor, settings: TwinSettings) -> Action:
        return from_beams(situation.state, situation.bearings, outputs, settings).action

    def decide(self, situation: Situation, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        outputs, log_probs = self.sample(situation, generator, settings)
        choice = from_beams(situation.state, situation.bearings, outputs, settings)
        return Decision(
            choice, log_probs, receive(situation.state, choice.options.beta, choice.options.phases, settings)
        )
