"""A controller's decision (eq. 45), and the mappings that make one feasible (eqs. 65-73)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sumo_networks.errors import InputError
from twin.settings import TwinSettings

LOGIT_SCALE = 3.0
"""Squashed outputs lie in (-1, 1). Unscaled, eq. 72 could give none of six users more than 60% of the power."""


@dataclass(frozen=True)
class Action:
    move_m: Tensor
    """[episodes, 2]: the UAV's displacement."""
    beta: Tensor
    """[episodes]: the share of the incident power that is reflected."""
    phases: Tensor | None
    """[episodes, sides, elements] in radians, reflection first. None takes the surface away."""
    power_w: Tensor
    """[episodes, users]."""


def to_move_m(squashed: Tensor, settings: TwinSettings) -> Tensor:
    """The move that outputs in [-1, 1] ask for. `Scene.fly` applies eqs. 66-67 to it."""
    return squashed * settings.max_move_m


def to_beta(squashed: Tensor) -> Tensor:
    """Eq. 68."""
    return torch.sigmoid(LOGIT_SCALE * squashed)


def to_phases(squashed: Tensor) -> Tensor:
    """Eqs. 70-71."""
    return math.pi * (squashed + 1)


def to_power_w(squashed: Tensor, active_users: Tensor, settings: TwinSettings) -> Tensor:
    """All the power, shared among the active users by a softmax (eqs. 72-73)."""
    shares = (LOGIT_SCALE * squashed).masked_fill(~active_users, -1e9).softmax(dim=-1)
    return settings.radio.power_w * shares * active_users


def raw_size(settings: TwinSettings) -> int:
    return 3 + 2 * settings.surface.elements + settings.vehicles.users


def from_raw(squashed: Tensor, active_users: Tensor, settings: TwinSettings) -> Action:
    """The paper's raw action (eq. 65), each entry in [-1, 1]: [episodes, 3 + 2 elements + users]."""
    move, beta, phases, power = squashed.split([2, 1, 2 * settings.surface.elements, settings.vehicles.users], dim=-1)
    return Action(
        move_m=to_move_m(move, settings),
        beta=to_beta(beta[..., 0]),
        phases=to_phases(phases.unflatten(-1, (2, -1))),
        power_w=to_power_w(power, active_users, settings),
    )


def make_feasible(action: Action, active_users: Tensor, settings: TwinSettings) -> Action:
    """Hold any controller to eqs. 6 and 23, and give no power to an empty seat."""
    episodes, users = active_users.shape
    shapes = {
        "move_m": (episodes, 2),
        "beta": (episodes,),
        "phases": (episodes, 2, settings.surface.elements),
        "power_w": (episodes, users),
    }
    for name, value in vars(action).items():
        if value is not None and (value.shape != shapes[name] or not math.isfinite(value.sum())):
            raise InputError(f"The controller's {name} must be finite and of shape {shapes[name]}; it gave {value}.")
    power_w, limit_w = action.power_w.clamp(min=0) * active_users, settings.radio.power_w
    power_w = power_w * (limit_w / power_w.sum(dim=-1, keepdim=True).clamp(min=limit_w))
    return Action(action.move_m, action.beta.clamp(0, 1), action.phases, power_w)
