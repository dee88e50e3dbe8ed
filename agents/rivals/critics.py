"""Critics for the rivals, which learn everything from rewards and never see the slot's gradient."""

import torch
from torch import Tensor, nn

from agents.networks.features import Features
from agents.networks.layers import VALUE_SCALE, CarNetwork
from agents.networks.places import PLACE_FEATURES, probe_weights
from agents.settings import LearnerSettings
from startwin_core.layout import Layout
from startwin_core.tensors import length, mean_over_active
from twin.control.action import MARGINS, to_beta, to_move_m, to_shares
from twin.control.beam_action import beam_layout
from twin.settings import TwinSettings

ACTION_FEATURES = Layout("beam", "logit", "power_share", "surface_share", "single_user", "move_length", "level")


def _pooled(network: CarNetwork, inputs: Tensor, features: Features) -> Tensor:
    groups = features.groups
    return VALUE_SCALE * mean_over_active(network(inputs, groups)[0][..., 0], groups.users[..., 0])


class ActionCritics(nn.Module):
    """Q(s, a) for the beam action: [copies, batch]. Each car sees its own part of the action."""

    def __init__(self, inputs: int, learner: LearnerSettings, copies: int, generator: torch.Generator) -> None:
        super().__init__()
        self.of_action = ACTION_FEATURES + Layout("load", "noise") if learner.precoding else ACTION_FEATURES
        self.of_action += Layout(*MARGINS * learner.margins)
        inputs += self.of_action.size + PLACE_FEATURES.size
        self.network = CarNetwork(inputs, learner.width, 2, 1, generator, copies)

    def forward(self, features: Features, outputs: Tensor, settings: TwinSettings) -> Tensor:
        parts, state, probes = beam_layout(settings).split(outputs), features.state, features.probes
        share, beta = to_shares(parts["logits"], state.active_users), to_beta(parts["beta"])[:, None]
        logit, share = nn.functional.pad(torch.stack([parts["logits"], share]), (0, settings.vehicles.eavesdroppers))
        of_action = {
            "beam": parts["beams"],
            "logit": logit,
            "power_share": 3 * share,
            "surface_share": 2 * torch.where(state.reflect_side, beta, 1 - beta) - 1,
            "single_user": parts["single_user"][:, None],
            "move_length": length(parts["move"])[:, None],
            **{
                name: nn.functional.pad(parts.get(name, 0 * parts["logits"]), (0, settings.vehicles.eavesdroppers))
                for name in MARGINS
            },
            "load": parts.get("loads", torch.zeros_like(beta)),
            **{name: parts[name][:, None] if name in parts else torch.zeros_like(beta) for name in ("level", "noise")},
        }
        place = probes.at(probe_weights(to_move_m(parts["move"], settings), settings))
        inputs = [features.inputs, self.of_action.join(of_action), 3 * (place - probes.here)]
        return _pooled(self.network, torch.cat(inputs, dim=-1), features)


class StateCritic(nn.Module):
    """V(s): [batch]."""

    def __init__(self, inputs: int, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(inputs, width, 2, 1, generator)

    def forward(self, features: Features) -> Tensor:
        return _pooled(self.network, features.inputs, features)[0]
