"""A controller's decision (eq. 45), and the mappings that make one feasible (eqs. 65-73)."""

import math
from typing import Any

import torch
from torch import Tensor

from startwin_core.errors import InputError
from startwin_core.layout import Layout
from startwin_core.tensors import tensor_record
from twin.channel.propagation import gain_of
from twin.settings import TwinSettings

LOGIT_SCALE = 3.0
"""Squashed outputs lie in (-1, 1). Unscaled, eq. 72 could give none of six users more than 60% of the power."""
POWER_RANGE_DB = 30.0
HIGH_LEVEL = Layout(("move", 2), "beta")
"""The outputs that every kind of action starts with."""


@tensor_record
class Action:
    move_m: Tensor
    """[episodes, 2]: the UAV's displacement."""
    beta: Tensor
    """[episodes]: the reflecting share of the power, the elements or the slot, by `surface.mode`."""
    phases: Tensor | None
    """[episodes, sides, elements] in radians, reflection first. None takes the surface away."""
    power_w: Tensor
    """[episodes, users]. They may add up to less than P_max."""


def to_move_m(squashed: Tensor, settings: TwinSettings) -> Tensor:
    """The move that outputs in [-1, 1] ask for. `Scene.fly` applies eqs. 66-67 to it."""
    return squashed * settings.max_move_m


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


def with_level(layout: Layout, settings: TwinSettings) -> Layout:
    """Under `radio.power_control`, an action ends in the level of the total power."""
    return layout + Layout("level") if settings.radio.power_control else layout


def raw_layout(settings: TwinSettings) -> Layout:
    """The paper's raw action (eq. 65)."""
    low_level = Layout(("phases", 2 * settings.surface.elements), ("logits", settings.vehicles.users))
    return with_level(HIGH_LEVEL + low_level, settings)


def from_raw(squashed: Tensor, active_users: Tensor, settings: TwinSettings) -> Action:
    """From [episodes, raw_layout] in [-1, 1]."""
    parts = raw_layout(settings).split(squashed)
    return Action(
        move_m=to_move_m(parts["move"], settings),
        beta=to_beta(parts["beta"]),
        phases=to_phases(parts["phases"].unflatten(-1, (2, -1))),
        power_w=to_shares(parts["logits"], active_users) * to_total_w(parts.get("level"), settings),
    )


def checked(action: Action, active_users: Tensor, settings: TwinSettings) -> Action:
    """Any controller's action as float32 tensors, or an error that says what is wrong with it."""
    if not isinstance(action, Action):
        raise InputError(f"A controller must return a startwin.Action, not {type(action).__name__}.")
    episodes, users = active_users.shape
    shapes = {
        "move_m": (episodes, 2),
        "beta": (episodes,),
        "phases": (episodes, 2, settings.surface.elements),
        "power_w": (episodes, users),
    }
    parts: dict[str, Any] = {"phases": None}
    for name, value in vars(action).items():
        if value is not None or name != "phases":
            parts[name] = part = torch.as_tensor(value, dtype=torch.float32, device=active_users.device).detach()
            if part.shape != shapes[name]:
                raise InputError(
                    f"The controller's {name} must have the shape {shapes[name]}, not {tuple(part.shape)}."
                )
            if not math.isfinite(part.sum()):
                raise InputError(f"The controller's {name} must be finite.")
    return Action(**parts)


def make_feasible(action: Action, active_users: Tensor, settings: TwinSettings) -> Action:
    """Hold any controller to eqs. 6 and 23, and give no power to an empty seat."""
    power_w = action.power_w.relu() * active_users
    power_w = power_w / (power_w.sum(dim=-1, keepdim=True) / settings.radio.power_w).clamp(min=1)
    return Action(action.move_m, action.beta.clamp(0, 1), action.phases, power_w)
