"""HC-SAC's critics: what the place and the backlog that a slot leaves behind are worth."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from agents.networks.features import AFTER_FEATURES, LUCK, STEADY_FEATURES, Features
from agents.networks.layers import CarNetwork, Groups
from agents.networks.places import probe_weights
from agents.optimiser.objective import FORECAST_TERMS, DelayForecast
from agents.training.learner import VALUE_SCALE
from agents.training.multipliers import unit_prices
from startwin_core.tensors import mean_over_active, tensor_record
from twin.geometry.uav import flight_energy_j, limit_move
from twin.service.queues import delay_slots
from twin.settings import TwinSettings


@tensor_record
class PostDecisionState:
    """Where a slot leaves the UAV: the critics' input."""

    features: Tensor
    groups: Groups
    not_done: Tensor


@dataclass(frozen=True)
class PostDecisionValue:
    """W_1 and W_2 for one place of the UAV: a level, less the price of the delay that each backlog will cause."""

    level: Tensor
    """[2, batch]."""
    forecast: DelayForecast
    active: Tensor

    def with_backlog(self, backlog: Tensor, multipliers: Tensor, settings: TwinSettings) -> Tensor:
        """Shapes: [..., batch, users] -> [..., 2, batch]."""
        waiting = self.forecast(delay_slots(backlog, settings.service).unsqueeze(-3))
        price = settings.reward.delay + unit_prices(multipliers, settings)[0]
        return self.level - price * mean_over_active(waiting, self.active)


class Critics(nn.Module):
    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.control_variate_network = CarNetwork(LUCK.stop - LUCK.start, width, 1, 1, generator)
        self.network = CarNetwork(AFTER_FEATURES, width, 2, 1 + FORECAST_TERMS, generator, copies=2)

    def forward(self, after: PostDecisionState, settings: TwinSettings) -> PostDecisionValue:
        """Zero after the last slot, where eq. 57 would bootstrap."""
        users = settings.vehicles.users
        outputs, active = self.network(after.features, after.groups)[0][:, :, :users], after.groups.users[:, :users, 0]
        level = VALUE_SCALE / settings.episode.slot_units * after.not_done * mean_over_active(outputs[..., 0], active)
        return PostDecisionValue(level, DelayForecast.of(outputs[..., 1:], after.not_done, settings), active)

    def luck(self, situation: Features) -> Tensor:
        """The part of a slot's reward that the direct links explain: [batch].

        No action changes those links, so leaving this part out of W changes no gradient of the actors. It removes most
        of the noise under which the worth of the UAV's position would be lost.
        """
        state = situation.state
        groups = Groups.of(torch.ones_like(state.active), state.active, state.queue.shape[-1])
        each = self.control_variate_network(situation.features[..., LUCK], groups)[0][0, ..., 0]
        return VALUE_SCALE * mean_over_active(each, groups.users[..., 0])


def post_decision_state(
    situation: Features, move_m: Tensor, settings: TwinSettings
) -> tuple[PostDecisionState, Tensor]:
    """Where a move leads, and its energy. Both are differentiable in the move."""
    move_m, outlook = limit_move(move_m, settings.max_move_m), situation.outlook
    weights = probe_weights(move_m, settings)
    room = (weights * outlook.room).sum(dim=-1, keepdim=True) / weights[:, 1:].sum(dim=-1, keepdim=True)
    features = torch.cat([situation.features[..., :STEADY_FEATURES], outlook.at(weights)], dim=-1)
    return PostDecisionState(features, situation.groups, situation.not_done), flight_energy_j(move_m * room, settings)
