"""Critics for the rivals, which learn everything from rewards and never see the slot's gradient."""

import torch
from torch import Tensor, nn

from agents.networks.features import INPUTS, Features
from agents.networks.layers import CarNetwork
from agents.networks.places import PLACE_FEATURES, probe_weights
from agents.training.learner import VALUE_SCALE
from startwin_core.tensors import length, mean_over_active, stack_features
from twin.control.action import to_beta, to_move_m, to_shares
from twin.control.beam_action import split_outputs
from twin.settings import TwinSettings

ACTION_FEATURES = 7 + PLACE_FEATURES


def _pooled(network: CarNetwork, features: Tensor, situation: Features) -> Tensor:
    groups = situation.groups
    return VALUE_SCALE * mean_over_active(network(features, groups)[0][..., 0], groups.users[..., 0])


class ActionCritics(nn.Module):
    """Q(s, a) for the beam action: [copies, batch]. Each car sees its own part of the action."""

    def __init__(self, width: int, copies: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS + ACTION_FEATURES, width, 2, 1, generator, copies)

    def forward(self, situation: Features, outputs: Tensor, settings: TwinSettings) -> Tensor:
        move, beta, beams, logits, focus, level = split_outputs(outputs, settings)
        share, beta = to_shares(logits, situation.state.active_users), to_beta(beta)
        logits, share = nn.functional.pad(torch.stack([logits, share]), (0, settings.vehicles.eavesdroppers))
        own_share = torch.where(situation.state.reflect_side, beta, 1 - beta)
        each = [beams, logits, 3 * share, 2 * own_share - 1, focus, length(move)[:, None], level.sum(-1, keepdim=True)]
        place = situation.outlook.at(probe_weights(to_move_m(move, settings), settings))
        features = [situation.features, stack_features(each), 3 * (place - situation.outlook.places[:, 0])]
        return _pooled(self.network, torch.cat(features, dim=-1), situation)


class StateCritic(nn.Module):
    """V(s): [batch]."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 2, 1, generator)

    def forward(self, situation: Features) -> Tensor:
        return _pooled(self.network, situation.features, situation)[0]
