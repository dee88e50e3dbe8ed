"""Critics for the rivals, which learn everything from rewards and never see the slot's gradient."""

import torch
from torch import Tensor, nn

from agents.features import INPUTS, PLACE_FEATURES, Situation, place_features, probe_weights
from agents.learner import VALUE_SCALE
from agents.networks import CarNetwork
from twin.action import to_beta, to_move_m, to_power_w
from twin.beam_action import split_outputs
from twin.settings import TwinSettings
from twin.slot import mean_over_active

ACTION_FEATURES = 6 + PLACE_FEATURES


def _pooled(network: CarNetwork, features: Tensor, situation: Situation) -> Tensor:
    groups = situation.groups
    return VALUE_SCALE * mean_over_active(network(features, groups)[0][..., 0], groups.users[..., 0])


class ActionCritics(nn.Module):
    """Q(s, a) for the beam action: [copies, batch]. Each car sees its own part of the action."""

    def __init__(self, width: int, copies: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS + ACTION_FEATURES, width, 2, 1, generator, copies)

    def forward(self, situation: Situation, outputs: Tensor, settings: TwinSettings) -> Tensor:
        move, beta, beams, logits, focus = split_outputs(outputs, settings)
        share = to_power_w(logits, situation.state.active_users, settings) / settings.radio.power_w
        logits, share = nn.functional.pad(torch.stack([logits, share]), (0, settings.vehicles.eavesdroppers))
        beta = to_beta(beta)[:, None]
        own_share = torch.where(situation.state.reflect_side, beta, 1 - beta)
        each = [beams, logits, 3 * share, 2 * own_share - 1, focus[:, None], move.norm(dim=-1, keepdim=True)]
        place = place_features(situation, probe_weights(to_move_m(move, settings), settings))
        features = [
            situation.features,
            torch.stack(torch.broadcast_tensors(*each), dim=-1),
            3 * (place - situation.places[:, 0]),
        ]
        return _pooled(self.network, torch.cat(features, dim=-1), situation)


class StateCritic(nn.Module):
    """V(s): [batch]."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 2, 1, generator)

    def forward(self, situation: Situation) -> Tensor:
        return _pooled(self.network, situation.features, situation)[0]
