"""The actors of the beam action: hierarchical (eqs. 49-50), and flat for the rivals and the ablation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from agents.features import INPUTS, PLACE_FEATURES, PROBES, RESULT_FEATURES, Situation, digest, result_features
from agents.fixed import random_phases
from agents.networks import CarNetwork
from agents.objective import Objective
from agents.policy import Policy, squash
from twin.action import Action, to_beta, to_move_m
from twin.beam_action import Choice, beam_phases, from_beams, power_options
from twin.environment import Observation
from twin.scene import Scene
from twin.settings import TwinSettings
from twin.slot import SlotState, applied_coefficients, gains_under, mean_over_active

Frozen = Literal["path", "split", "phases", "surface"]
"""The control that one of Table 5's structural schemes does not learn."""
FIXED_PATH_MPS = 8.0
PROSPECT_PRIOR = 100.0
"""An untrained actor already leans towards better prospects, so that its critics get to see them."""
HIGH_OUTPUTS = PLACE_FEATURES + 4


@dataclass(frozen=True)
class Decision:
    choice: Choice
    log_probs: Tensor
    """[batch, 2]: the mean log density of a high-level output, and of a low-level one."""


class BeamPolicy(Policy):
    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Situation:
        return digest(observation, scene)

    def act(self, seen: Situation, settings: TwinSettings) -> Action:
        return self.decide(seen, settings, None).choice.action

    @abstractmethod
    def decide(self, situation: Situation, settings: TwinSettings, generator: torch.Generator | None) -> Decision:
        """Sample with `generator`, or act deterministically without one."""


def high_level_gaussian(outputs: Tensor, situation: Situation) -> tuple[Tensor, Tensor]:
    """Means and spreads, [batch, 3] each, of the move and beta, from outputs [batch, cars, HIGH_OUTPUTS].

    The network says what each car's link is worth, and each probe is scored by what would change there. So the move
    turns with the city, and no map can be memorised.
    """
    changes = (situation.places - situation.places[:, :1]).flatten(-2)
    scores = (changes @ outputs[..., :PLACE_FEATURES].flatten(-2)[..., None])[..., 0] * (24 / outputs.shape[-2])
    scores = scores + PROSPECT_PRIOR * (situation.places[..., -1] - situation.places[:, :1, :, -1]).mean(dim=-1)
    scores = scores - scores.mean(dim=-1, keepdim=True)
    # Their spread is bounded, since a saturated softmax learns nothing.
    scores = scores * (1 + scores.square().mean(dim=-1, keepdim=True) / 4).rsqrt()
    reflect, transmit, _ = (situation.groups.means @ outputs[..., PLACE_FEATURES:]).unbind(dim=-2)
    pace, move_spread, beta_spread, _ = (reflect + transmit).unbind(dim=-1)
    move = 2 * pace.tanh().exp()[:, None] * (scores.softmax(dim=-1) @ PROBES.to(scores.device))
    mean = torch.cat([move, (reflect - transmit)[:, 3:]], dim=-1)
    return mean, torch.stack([move_spread, move_spread, beta_spread], dim=-1)


def low_level_mask(situation: Situation) -> Tensor:
    """Which of the beam weights, power logits and focus belong to a seated car."""
    users = situation.state.active_users
    return torch.cat([situation.state.active, users, users.any(dim=-1, keepdim=True)], dim=-1)


class HierarchicalPolicy(BeamPolicy):
    """The high-level actor gives the move and beta.

    The low-level actor then weights the beams, sees what they would deliver, and shares out the power.
    """

    def __init__(self, width: int, generator: torch.Generator, frozen: Frozen | None = None) -> None:
        super().__init__()
        self.frozen = frozen
        self.high = CarNetwork(INPUTS, width // 2, 1, HIGH_OUTPUTS, generator)
        self.low_beams = CarNetwork(INPUTS + 1, width, 2, 2, generator)
        self.low_power = CarNetwork(width + RESULT_FEATURES, width, 1, 4, generator)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Situation:
        situation = digest(observation, scene)
        return replace(situation, given_phases=random_phases(rngs, scene)) if self.frozen == "phases" else situation

    def decide(self, situation: Situation, settings: TwinSettings, generator: torch.Generator | None) -> Decision:
        state, groups, features, users = situation.state, situation.groups, situation.features, settings.vehicles.users
        high, high_log_prob = squash(high_level_gaussian(self.high(features, groups)[0][0], situation), generator)
        move_m, beta = to_move_m(high[:, :2], settings), to_beta(high[:, 2])
        if self.frozen == "path":
            move_m = move_m.new_tensor([FIXED_PATH_MPS * settings.episode.slot_s, 0]).expand_as(move_m)
        elif self.frozen == "split":
            beta = torch.full_like(beta, 0.5)

        own_share = groups.sides @ torch.stack([beta, 1 - beta], dim=-1)[..., None]
        outputs, hidden = self.low_beams(torch.cat([features, 2 * own_share - 1], dim=-1), groups)
        weights, beam_log_prob = squash(outputs[0].unbind(dim=-1), generator)
        phases = situation.given_phases
        if self.frozen not in ("phases", "surface"):
            phases = beam_phases(state, situation.strength, beta, weights, settings)

        gains = gains_under(state, applied_coefficients(state, beta, phases, settings), settings)
        results = result_features(*gains, state.queue, settings)
        outputs, _ = self.low_power(torch.cat([hidden[0], results], dim=-1), groups)
        logits, power_log_prob = squash(outputs[0, :, :users, :2].unbind(dim=-1), generator)
        power_w = power_options(logits, state.active_users, settings)
        lean, spread = (outputs[0, :, :users, 2:] * (power_w[1, ..., None] > 0)).sum(dim=1).unbind(dim=-1)
        focus, focus_log_prob = squash((lean + self._focus_gain(state, gains, power_w, settings), spread), generator)

        low_log_prob = torch.cat([beam_log_prob, power_log_prob, focus_log_prob[:, None]], dim=-1)
        log_probs = [high_log_prob.mean(dim=-1), mean_over_active(low_log_prob, low_level_mask(situation))]
        return Decision(Choice(Action(move_m, beta, phases, power_w), focus), torch.stack(log_probs, dim=-1))

    @torch.no_grad()
    def _focus_gain(
        self, state: SlotState, gains: tuple[Tensor, Tensor], power_w: Tensor, settings: TwinSettings
    ) -> Tensor:
        """A rough estimate of what focusing the power gains over sharing it. The actor learns a correction."""
        objective = Objective(state, slots_left=3, prices=self.multipliers, drift_weight=0.5, settings=settings)
        shared, focused = objective.user_values(*gains, power_w / settings.radio.power_w).mean(dim=-1)
        return (focused - shared).clamp(-2, 2)


class FlatPolicy(BeamPolicy):
    """One network, as deep as the low-level actor, gives the whole beam action at once."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 3, HIGH_OUTPUTS + 6, generator)

    def gaussian(self, situation: Situation) -> tuple[Tensor, Tensor]:
        """Means and spreads of the beam action's outputs, before squashing."""
        groups = situation.groups
        outputs = self.network(situation.features, groups)[0][0]
        high, beams, power, focus = outputs.split([HIGH_OUTPUTS, 2, 2, 2], dim=-1)
        focus = (focus * groups.users).sum(dim=1, keepdim=True) / groups.users.sum(dim=1, keepdim=True).clamp(min=1)
        low = torch.cat([beams, power[:, : situation.state.queue.shape[-1]], focus], dim=1)
        mean, spread = torch.cat([torch.stack(high_level_gaussian(high, situation), dim=-1), low], dim=1).unbind(dim=-1)
        return mean, spread

    def sample(self, situation: Situation, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """Squashed outputs, and the two levels' mean log densities."""
        outputs, log_prob = squash(self.gaussian(situation), generator)
        levels = [log_prob[:, :3].mean(dim=-1), mean_over_active(log_prob[:, 3:], low_level_mask(situation))]
        return outputs, torch.stack(levels, dim=-1)

    def to_action(self, situation: Situation, outputs: Tensor, settings: TwinSettings) -> Action:
        return from_beams(situation.state, situation.strength, outputs, settings).action

    def decide(self, situation: Situation, settings: TwinSettings, generator: torch.Generator | None) -> Decision:
        outputs, log_probs = self.sample(situation, generator)
        return Decision(from_beams(situation.state, situation.strength, outputs, settings), log_probs)
