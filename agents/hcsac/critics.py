"""HC-SAC's critics. They value the post-decision state: the place and the backlog that an action leads to."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from agents.networks.features import INPUTS, LASTING_FEATURES, Features
from agents.networks.layers import VALUE_SCALE, CarNetwork, Groups
from agents.networks.places import PLACE_FEATURES, probe_weights
from agents.optimiser.backlog import CHANCE_TERMS, FORECAST_TERMS, DelayForecast, learned_chances
from agents.training.multipliers import unit_prices
from startwin_core.layout import Layout
from startwin_core.tensors import mean_over_active, tensor_record
from twin.geometry.uav import flight_energy_j, limit_move
from twin.service.goal import Goal
from twin.service.queues import delay_slots
from twin.settings import TwinSettings

POST_DECISION_INPUTS = LASTING_FEATURES + PLACE_FEATURES
VALUE_HEADS = Layout("level", ("forecast", FORECAST_TERMS))
DELIVERY_HEADS = VALUE_HEADS + Layout(("chances", CHANCE_TERMS))
_LASTING = INPUTS.span(*(list(LASTING_FEATURES.sizes)[end] for end in (0, -1)))
_UNCONTROLLED = INPUTS.span("is_user", "direct_lead")
"""The features that no action can change: who is seated, and the direct links."""


@tensor_record
class PostDecisionState:
    inputs: Tensor
    """[batch, cars, POST_DECISION_INPUTS]."""
    groups: Groups
    not_done: Tensor

    def mean_over_users(self, name: str) -> Tensor:
        return mean_over_active(self.inputs[..., POST_DECISION_INPUTS.span(name).start], self.groups.users[..., 0])


@dataclass(frozen=True)
class PostDecisionValue:
    """W_1 and W_2 for one place of the UAV: a level, each backlog's later packets, and the price of its delay."""

    level: Tensor
    """[2, batch]."""
    forecast: DelayForecast
    later_chances: Tensor | None
    active: Tensor

    def with_backlog(self, backlog: Tensor, by_age: Tensor | None, multipliers: Tensor, goal: Goal) -> Tensor:
        """Shapes: [..., batch, users] -> [..., 2, batch]."""
        future_delay = self.forecast(delay_slots(backlog, goal.settings.service).unsqueeze(-3))
        of_users = future_delay * -(goal.delay_price + unit_prices(multipliers, goal.settings)[0])
        if by_age is not None and self.later_chances is not None:
            of_users = of_users + goal.packet_price * (by_age.unsqueeze(-4) * self.later_chances).sum(dim=-1)
        return self.level + mean_over_active(of_users, self.active)


class Critics(nn.Module):
    def __init__(self, width: int, generator: torch.Generator, delivery: bool) -> None:
        super().__init__()
        self.heads = DELIVERY_HEADS if delivery else VALUE_HEADS
        self.control_variate_network = CarNetwork(_UNCONTROLLED.stop - _UNCONTROLLED.start, width, 1, 1, generator)
        self.network = CarNetwork(POST_DECISION_INPUTS.size, width, 2, self.heads.size, generator, copies=2)

    def forward(self, after: PostDecisionState, settings: TwinSettings) -> PostDecisionValue:
        """Zero after the last slot, where eq. 57 would bootstrap."""
        users = settings.vehicles.users
        heads = self.heads.split(self.network(after.inputs, after.groups)[0][:, :, :users])
        active = after.groups.users[:, :users, 0]
        level = VALUE_SCALE / settings.episode.slot_units * after.not_done * mean_over_active(heads["level"], active)
        chances = (
            learned_chances(heads["chances"], after.not_done, settings)
            if "chances" in heads and settings.deadline_slots
            else None
        )
        return PostDecisionValue(level, DelayForecast.of(heads["forecast"], after.not_done, settings), chances, active)

    def control_variate(self, features: Features) -> Tensor:
        """The part of a slot's reward that the direct links explain: [batch].

        No action changes those links, so leaving this part out of W changes no gradient of the actors. It removes most
        of the noise under which the value of the UAV's position would be lost.
        """
        state = features.state
        groups = Groups.of(torch.ones_like(state.active), state.active, state.queue.shape[-1])
        each = self.control_variate_network(features.inputs[..., _UNCONTROLLED], groups)[0][0, ..., 0]
        return VALUE_SCALE * mean_over_active(each, groups.users[..., 0])


def post_decision_state(features: Features, move_m: Tensor, settings: TwinSettings) -> tuple[PostDecisionState, Tensor]:
    """Where a move leads, and its energy. Both are differentiable in the move."""
    move_m, probes = limit_move(move_m, settings.max_move_m, settings.max_climb_m), features.probes
    weights = probe_weights(move_m, settings)
    room = probes.room_for(move_m, weights, settings)
    inputs = torch.cat([features.inputs[..., _LASTING], probes.at(weights)], dim=-1)
    return PostDecisionState(inputs, features.groups, features.not_done), flight_energy_j(move_m * room, settings)
