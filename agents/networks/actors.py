"""What the hierarchical and the flat actors of the beam action share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from agents.networks.features import Features, features_of
from agents.networks.places import PLACE_FEATURES, PROBES
from agents.optimiser.objective import DelayForecast
from agents.policy import Policy
from startwin_core.tensors import constant
from twin.control.action import Action
from twin.control.beam_action import Choice
from twin.control.observation import Observation
from twin.radio.rates import Reception
from twin.scene import Scene
from twin.settings import TwinSettings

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
    forecast: DelayForecast | None = None


class BeamPolicy(Policy):
    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Features:
        return features_of(observation, scene)

    def act(self, seen: Features, settings: TwinSettings) -> Action:
        return self.decide(seen, None, settings).choice.action

    @abstractmethod
    def decide(self, situation: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        """Sample with `generator`, or act deterministically without one."""


def high_level_gaussian(outputs: Tensor, situation: Features, settings: TwinSettings) -> tuple[Tensor, Tensor]:
    """Means and spreads, [batch, 3] each, of the move and beta, from outputs [batch, cars, HIGH_OUTPUTS].

    The network says what each car's link is worth, and each probe is scored by what would change there. So the move
    turns with the city, and no map can be memorised.
    """
    places, (worths, rest) = situation.outlook.places, outputs.split_with_sizes([PLACE_FEATURES, 4], dim=-1)
    worths = torch.add(constant((0.0,) * (PLACE_FEATURES - 1) + (PROSPECT_PRIOR,), outputs.device), worths, alpha=24)
    changes = (places - places.mean(dim=1, keepdim=True)).flatten(-2)
    scores = torch.bmm(changes, worths.reshape(len(outputs), -1, 1)).squeeze(-1) / (
        outputs.shape[-2] * settings.episode.slot_units
    )
    # Their spread is bounded, since a saturated softmax learns nothing.
    scores = scores * (1 + scores.square().mean(dim=-1, keepdim=True) / 4).rsqrt()
    reflect, transmit, _ = torch.bmm(situation.groups.means, rest).unbind(dim=-2)
    pace, move_spread, beta_spread, _ = (reflect + transmit).unbind(dim=-1)
    move = 2 * pace.tanh().exp()[:, None] * (scores.softmax(dim=-1) @ constant(PROBES, scores.device))
    mean = torch.cat([move, (reflect - transmit)[:, 3:]], dim=-1)
    return mean, torch.stack([move_spread, move_spread, beta_spread], dim=-1)


def low_level_mask(situation: Features, settings: TwinSettings) -> Tensor:
    """Which of the beam weights, power logits, focus and total power belong to a seated car."""
    users = situation.state.active_users
    anyone = users.any(dim=-1, keepdim=True).expand(-1, 1 + settings.radio.power_control)
    return torch.cat([situation.state.active, users, anyone], dim=-1)


def over_users(values: Tensor, situation: Features) -> Tensor:
    """The mean of [batch, cars, outputs] over the seated users."""
    users = situation.groups.users
    return (values * users).sum(dim=1) / users.sum(dim=1).clamp(min=1)
