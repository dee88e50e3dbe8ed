"""A controller's decision (eq. 45), and the mappings to one from a network's outputs (eqs. 65-73)."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.layout import Layout
from startwin_core.tensors import constant, tensor_record
from twin.channel.propagation import gain_of
from twin.radio.coding import built_in_margins_db
from twin.radio.precoder import Streams, default_loads
from twin.settings import TwinSettings

LOGIT_SCALE = 3.0
"""Squashed outputs lie in (-1, 1). Unscaled, eq. 72 could give none of six users more than 60% of the power."""
POWER_RANGE_DB = 30.0
LOAD_RANGE = 7.0
"""An output multiplies a car's load by exp of up to this, either way: 30 dB."""
MARGIN_RANGE_DB = 12.0
"""An output moves a margin by up to this from the built-in one."""
MARGINS = "user_margin", "eavesdropper_margin"


@tensor_record
class Action:
    move_m: Tensor
    """[episodes, 2]: the UAV's displacement, east and north. Under altitude control a third entry may climb."""
    beta: Tensor
    """[episodes]: the reflecting share of the power, the elements or the slot, by `surface.mode`."""
    phases: Tensor | None
    """[episodes, sides, elements] in radians, reflection first. None takes the surface away."""
    power_w: Tensor
    """[episodes, users]. They may add up to less than P_max."""
    precoder: Tensor | None = None
    """[episodes, antennas, streams] in square roots of watts: a column for each user, then any of artificial noise.

    It takes the place of the powers. Without it, the BS uses regularised zero-forcing on the estimates.
    """
    loads: Tensor | None = None
    """[episodes, cars]: how much that spares each car. By default a user's share, and 30 for an eavesdropper."""
    noise_w: Tensor | None = None
    """[episodes]: the power of its artificial noise."""
    code_rate_bps: Tensor | None = None
    data_rate_bps: Tensor | None = None
    """[episodes, users] twice, under chosen rates. Without them, the BS chooses by what it expects, less margins."""
    margins_db: Tensor | None = None
    """[episodes, 2, users]: by how much it takes each user's SINR as lower, and its eavesdropper's as higher."""

    @property
    def streams(self) -> Streams:
        return Streams(self.power_w, self.loads, self.noise_w, self.precoder, self.margins_db)

    @property
    def total_w(self) -> Tensor:
        return self.power_w.sum(dim=-1) + (0 if self.noise_w is None else self.noise_w)


def high_level_layout(settings: TwinSettings) -> Layout:
    """The outputs that every kind of action starts with."""
    return Layout(("move", settings.move_size), "beta")


def longest_moves_m(settings: TwinSettings, device: torch.device) -> Tensor:
    """Along each axis of a move."""
    return constant((settings.max_move_m, settings.max_move_m, settings.max_climb_m)[: settings.move_size], device)


def to_move_m(squashed: Tensor, settings: TwinSettings) -> Tensor:
    """The move that outputs in [-1, 1] ask for. `Airspace.fly` applies eqs. 66-67 to it."""
    return squashed * longest_moves_m(settings, squashed.device)


def to_beta(squashed: Tensor) -> Tensor:
    """Eq. 68."""
    return torch.sigmoid(LOGIT_SCALE * squashed)


def to_phases(squashed: Tensor) -> Tensor:
    """Eqs. 70-71."""
    return math.pi * (squashed + 1)


def to_shares(squashed: Tensor, active_users: Tensor) -> Tensor:
    """All the power, shared among the active users by a softmax (eqs. 72-73)."""
    return (LOGIT_SCALE * squashed).masked_fill(~active_users, -1e9).softmax(dim=-1) * active_users


def to_total_w(level: Tensor | None, settings: TwinSettings) -> Tensor | float:
    """The total power, [...] -> [..., 1]. Under `radio.power_control`, -1 to 0 spans 30 dB, and above 0 is P_max."""
    if level is None or not settings.radio.power_control:
        return settings.radio.power_w
    return settings.radio.power_w * gain_of(-POWER_RANGE_DB * level.clamp(max=0)).unsqueeze(-1)


def to_noise_share(squashed: Tensor, settings: TwinSettings) -> Tensor:
    """Of the total power. At 0 it is a twentieth where nulls can be aimed at the eavesdroppers, and else a half."""
    return torch.sigmoid(5 * squashed - 3 if settings.radio.knowledge.is_complete else 3 * squashed)


def to_margins_db(squashed: Tensor, settings: TwinSettings) -> Tensor:
    """[..., 2, users]."""
    return built_in_margins_db(settings, squashed.device) + MARGIN_RANGE_DB * squashed


def with_options(layout: Layout, settings: TwinSettings) -> Layout:
    """An array adds each car's load and the noise, chosen rates two margins a user, and power control its level."""
    if settings.radio.has_array:
        layout = layout + Layout(("loads", settings.vehicles.seats), "noise")
    if settings.radio.chooses_rates:
        layout = layout + Layout(*((name, settings.vehicles.users) for name in MARGINS))
    return layout + Layout("level") if settings.radio.power_control else layout


def with_noise(action: Action, share: Tensor) -> Action:
    """With this share of its power, [...], given to artificial noise."""
    return replace(action, power_w=action.power_w * (1 - share).unsqueeze(-1), noise_w=share * action.total_w)


def with_margins(action: Action, user_db: float, eavesdropper_db: float) -> Action:
    """With the same margins for every user."""
    (episodes, users), device = action.power_w.shape, action.power_w.device
    return replace(action, margins_db=constant(((user_db,), (eavesdropper_db,)), device).expand(episodes, 2, users))


def precoded(action: Action, outputs: Mapping[str, Tensor], settings: TwinSettings) -> Action:
    """With the margins, the loads and the noise that `outputs` ask for, if any. The noise takes the users' power."""
    if MARGINS[0] in outputs:
        margins_db = to_margins_db(torch.stack([outputs[name] for name in MARGINS], dim=-2), settings)
        action = replace(action, margins_db=margins_db.expand(*action.beta.shape, -1, -1))
    if "loads" not in outputs:
        return action
    action = with_noise(action, to_noise_share(outputs["noise"], settings))
    return replace(action, loads=default_loads(action.power_w, settings) * (LOAD_RANGE * outputs["loads"]).exp())


def raw_layout(settings: TwinSettings) -> Layout:
    """The paper's raw action (eq. 65)."""
    low_level = Layout(("phases", 2 * settings.surface.elements), ("logits", settings.vehicles.users))
    return with_options(high_level_layout(settings) + low_level, settings)


def from_raw(squashed: Tensor, active_users: Tensor, settings: TwinSettings) -> Action:
    """From [episodes, raw_layout] in [-1, 1]."""
    parts = raw_layout(settings).split(squashed)
    action = Action(
        move_m=to_move_m(parts["move"], settings),
        beta=to_beta(parts["beta"]),
        phases=to_phases(parts["phases"].unflatten(-1, (2, -1))),
        power_w=to_shares(parts["logits"], active_users) * to_total_w(parts.get("level"), settings),
    )
    return precoded(action, parts, settings)
