"""What the hierarchical and the flat actors of the beam action share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from agents.classical.flight_plan import FlightPlan
from agents.networks.features import DELIVERY_INPUTS, INPUTS, Features, features_of
from agents.networks.gaussian import Gaussian
from agents.networks.places import PLACE_FEATURES, PROBES
from agents.optimiser.backlog import DelayForecast
from agents.policy import Policy
from startwin_core.layout import Layout
from startwin_core.tensors import constant
from twin.control.action import MARGINS, Action
from twin.control.beam_action import picked
from twin.control.observation import Observation
from twin.radio.rates import Received
from twin.scene import Scene
from twin.settings import TwinSettings

PLACE_PRIOR = tuple(1500.0 if name == "look_ahead" else 0.0 for name in PLACE_FEATURES.sizes)
"""An untrained actor flies towards capacity, so that its critics get to see such places. More is harder to unlearn."""
LEVEL_PRIOR = -0.1
"""And it starts just under the full power, where the total has a gradient."""
POOLED_HEADS = Layout("pace", "move_spread", "beta_spread", "beta_pull")
HIGH_HEADS = Layout(("place_weights", PLACE_FEATURES.size), ("pooled", POOLED_HEADS.size))


@dataclass(frozen=True)
class Decision:
    options: Action
    """All but its move have a first axis of options."""
    probabilities: Tensor
    """[options, batch]. The likeliest option is played."""
    log_probs: Tensor
    """[batch, 2]: the mean log density of a high-level output, and of a low-level one."""
    reception: Received
    """What the options deliver by the estimated channels."""
    forecast: DelayForecast | None = None
    later_chances: Tensor | None = None
    enumerated: bool = False
    """Whether the options hold the best split of the power for their beams."""

    @property
    def action(self) -> Action:
        return picked(self.options, self.probabilities.argmax(dim=0))


class BeamPolicy(Policy):
    def __init__(self, delivery: bool) -> None:
        """With `delivery`, it also sees the deadlines and the flight plan's returns."""
        super().__init__()
        self.delivery, self.inputs = delivery, DELIVERY_INPUTS if delivery else INPUTS

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Features:
        return features_of(observation, scene, _plan_for(scene) if self.delivery else None)

    def perceive_again(
        self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator], before: Features
    ) -> Features:
        features = features_of(observation, scene, _plan_for(scene) if self.delivery else None, before)
        return replace(features, given_phases=before.given_phases, given_move_m=before.given_move_m)

    def act(self, seen: Features, settings: TwinSettings) -> Action:
        return self.decide(seen, None, settings).action

    @abstractmethod
    def decide(self, features: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        """Sample with `generator`, or act deterministically without one."""


@lru_cache(maxsize=32)
def _plan_for(scene: Scene) -> FlightPlan:
    return FlightPlan(scene, bearings=len(PROBES) - 1)


def high_level_gaussian(outputs: Tensor, features: Features, settings: TwinSettings) -> Gaussian:
    """Over `high_level_layout`, from outputs [batch, cars, HIGH_HEADS].

    The network weighs the features of each car's link, and each probe is scored by what would change there. So the
    move turns with the city, and no map can be memorised.
    """
    heads, places, cars = HIGH_HEADS.split(outputs), features.probes.places, outputs.shape[-2]
    weights = torch.add(constant(PLACE_PRIOR, outputs.device), heads["place_weights"], alpha=24)

    def scored(changes: Tensor) -> Tensor:
        scores = torch.bmm(changes.flatten(-2), weights.reshape(len(outputs), -1, 1)).squeeze(-1)
        return scores / (cars * settings.episode.slot_units)

    level, vertical = places.tensor_split([len(PROBES)], dim=1)
    scores = scored(level - level.mean(dim=1, keepdim=True))
    # Their spread is bounded, since a saturated softmax learns nothing.
    scores = scores * (1 + scores.square().mean(dim=-1, keepdim=True) / 4).rsqrt()
    heading = scores.softmax(dim=-1) @ constant(PROBES, scores.device)

    # Each side's users pull beta their way, and all users set the rest together.
    reflect, transmit, _ = torch.bmm(features.groups.means, heads["pooled"]).unbind(dim=-2)
    pooled, pull = POOLED_HEADS.split(reflect + transmit), (reflect - transmit)[:, POOLED_HEADS.span("beta_pull")]
    move = 2 * pooled["pace"].tanh().exp()[:, None] * heading
    if settings.controls_altitude:  # Up and down each count only where they beat staying level.
        gains = scored(vertical - level[:, :1])
        up, down = (2 * gains * (1 + gains.square() / 4).rsqrt()).sigmoid().split(1, dim=-1)
        move = torch.cat([move, 2 * (up - down)], dim=-1)
    spread = torch.stack([*[pooled["move_spread"]] * settings.move_size, pooled["beta_spread"]], dim=-1)
    return Gaussian(torch.cat([move, pull], dim=-1), spread)


def low_level_mask(features: Features, layout: Layout) -> Tensor:
    """Which of the low level's outputs belong to a seated car."""
    state = features.state
    anyone = state.active_users.any(dim=-1)
    of_cars = {"beams": state.active, "loads": state.active, **dict.fromkeys(("logits", *MARGINS), state.active_users)}
    return layout.join(of_cars | dict.fromkeys(("single_user", "noise", "level"), anyone))


def over_users(values: Tensor, features: Features) -> Tensor:
    """The mean of [batch, cars, outputs] over the seated users."""
    users = features.groups.users
    return (values * users).sum(dim=1) / users.sum(dim=1).clamp(min=1)
