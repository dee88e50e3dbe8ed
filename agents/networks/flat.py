"""The flat actor of the rivals, and of the ablation without a hierarchy."""

import torch
from torch import Tensor

from agents.networks.actors import (
    HIGH_HEADS,
    LEVEL_PRIOR,
    BeamPolicy,
    Decision,
    high_level_gaussian,
    low_level_mask,
    over_users,
)
from agents.networks.features import Features
from agents.networks.gaussian import Gaussian
from agents.networks.layers import CarNetwork, OptionalHeads
from startwin_core.layout import Layout
from startwin_core.tensors import mean_over_active
from twin.control.action import MARGINS, Action, high_level_layout
from twin.control.beam_action import from_beams, low_level_layout
from twin.radio.slot import receive
from twin.settings import TwinSettings

SLOT_HEADS = Layout("single_user", "single_user_spread", "level", "level_spread")
HEADS = Layout(("high", HIGH_HEADS.size), "beams", "beams_spread", "logits", "logits_spread", ("slot", SLOT_HEADS.size))
MARGIN_HEADS = Layout(*MARGINS, *(f"{name}_spread" for name in MARGINS))
NOISE_HEADS = Layout("noise", "noise_spread")
ARRAY_HEADS = Layout("loads", "loads_spread", ("pooled", NOISE_HEADS.size))


class FlatPolicy(BeamPolicy):
    """One network, as deep as the low-level actor, gives the whole beam action at once."""

    def __init__(self, width: int, generator: torch.Generator, delivery: bool, precoding: bool, margins: bool) -> None:
        super().__init__(delivery)
        self.network = CarNetwork(self.inputs.size, width, 3, HEADS.size, generator)
        self.array = OptionalHeads(width, ARRAY_HEADS.size, generator, precoding)
        self.margins = OptionalHeads(width, MARGIN_HEADS.size, generator, margins)

    def gaussian(self, features: Features, settings: TwinSettings) -> Gaussian:
        """Over the beam action's outputs, before squashing."""
        outputs, hidden = self.network(features.inputs, features.groups)
        heads, layout = HEADS.split(outputs[0]), low_level_layout(settings)
        if settings.radio.has_array:
            heads |= ARRAY_HEADS.split(self.array(hidden))
            heads |= NOISE_HEADS.split(over_users(heads["pooled"], features))
        if settings.radio.chooses_rates:
            heads |= MARGIN_HEADS.split(self.margins(hidden)[:, : settings.vehicles.users])
        heads |= SLOT_HEADS.split(over_users(heads["slot"], features))
        heads |= {name: heads[name][:, : settings.vehicles.users] for name in ("logits", "logits_spread")}
        high = high_level_gaussian(heads["high"], features, settings)
        mean = layout.join(heads | {"level": heads["level"] + LEVEL_PRIOR})
        spread = layout.join({name: heads[f"{name}_spread"] for name in layout.sizes})
        return Gaussian(torch.cat([high.mean, mean], dim=-1), torch.cat([high.spread, spread], dim=-1))

    def by_level(self, values: Tensor, features: Features, settings: TwinSettings) -> tuple[Tensor, Tensor, Tensor]:
        """One value for each output, as those of the high level, those of the low level, and the latter's mask."""
        mask = low_level_mask(features, low_level_layout(settings))
        high = high_level_layout(settings).size
        return values[:, :high], values[:, high:], mask

    def sample(
        self, features: Features, generator: torch.Generator | None, settings: TwinSettings
    ) -> tuple[Tensor, Tensor]:
        """Squashed outputs, and the two levels' mean log densities."""
        outputs, log_probs = self.gaussian(features, settings).squashed(generator)
        high, low, mask = self.by_level(log_probs, features, settings)
        return outputs, torch.stack([high.mean(dim=-1), mean_over_active(low, mask)], dim=-1)

    def to_action(self, features: Features, outputs: Tensor, settings: TwinSettings) -> Action:
        return from_beams(features.state, features.statistics, outputs, settings).action

    def decide(self, features: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        outputs, log_probs = self.sample(features, generator, settings)
        choice = from_beams(features.state, features.statistics, outputs, settings)
        options = choice.options
        reception = receive(features.state, options.beta, options.phases, settings, options.streams)
        return Decision(options, choice.probabilities, log_probs, reception)
