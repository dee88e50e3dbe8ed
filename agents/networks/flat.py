"""The flat actor of the rivals, and of the ablation without a hierarchy."""

import torch
from torch import Tensor

from agents.networks.actors import (
    HIGH_OUTPUTS,
    LEVEL_PRIOR,
    BeamPolicy,
    Decision,
    high_level_gaussian,
    low_level_mask,
    over_users,
)
from agents.networks.features import INPUTS, Features
from agents.networks.layers import CarNetwork
from agents.policy import squash
from startwin_core.tensors import constant, mean_over_active
from twin.control.action import Action
from twin.control.beam_action import from_beams
from twin.radio.slot import receive
from twin.settings import TwinSettings


class FlatPolicy(BeamPolicy):
    """One network, as deep as the low-level actor, gives the whole beam action at once."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 3, HIGH_OUTPUTS + 8, generator)

    def gaussian(self, situation: Features, settings: TwinSettings) -> tuple[Tensor, Tensor]:
        """Means and spreads of the beam action's outputs, before squashing."""
        outputs = self.network(situation.features, situation.groups)[0][0]
        high, beams, power, pooled = outputs.split([HIGH_OUTPUTS, 2, 2, 4], dim=-1)
        pooled = over_users(pooled, situation) + constant((0.0, 0.0, LEVEL_PRIOR, 0.0), outputs.device)
        focus_and_level = pooled.view(-1, 2, 2)[:, : 1 + settings.radio.power_control]
        high = torch.stack(high_level_gaussian(high, situation, settings), dim=-1)
        mean, spread = torch.cat([high, beams, power[:, : settings.vehicles.users], focus_and_level], dim=1).unbind(-1)
        return mean, spread

    def sample(
        self, situation: Features, generator: torch.Generator | None, settings: TwinSettings
    ) -> tuple[Tensor, Tensor]:
        """Squashed outputs, and the two levels' mean log densities."""
        outputs, log_prob = squash(self.gaussian(situation, settings), generator)
        low_log_prob = mean_over_active(log_prob[:, 3:], low_level_mask(situation, settings))
        return outputs, torch.stack([log_prob[:, :3].mean(dim=-1), low_log_prob], dim=-1)

    def to_action(self, situation: Features, outputs: Tensor, settings: TwinSettings) -> Action:
        return from_beams(situation.state, situation.bearings, outputs, settings).action

    def decide(self, situation: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        outputs, log_probs = self.sample(situation, generator, settings)
        choice = from_beams(situation.state, situation.bearings, outputs, settings)
        return Decision(
            choice, log_probs, receive(situation.state, choice.options.beta, choice.options.phases, settings)
        )
