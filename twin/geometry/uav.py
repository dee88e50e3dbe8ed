"""The UAV's speed limit and propulsion power (eqs. 5, 37-39 and 66)."""

import torch
from torch import Tensor

from startwin_core.tensors import length
from twin.settings import TwinSettings
from twin.settings.platform import UavSettings


def limit_move(move_m: Tensor, max_move_m: float, max_climb_m: float = 0.0) -> Tensor:
    """Shorten a move that is too long (eq. 66), and any climb by itself. Shapes: [..., 2 or 3] -> the same."""
    if move_m.shape[-1] == 3:
        return torch.cat(
            [limit_move(move_m[..., :2], max_move_m), move_m[..., 2:].clamp(-max_climb_m, max_climb_m)], -1
        )
    return move_m * (max_move_m / length(move_m).clamp(min=max(max_move_m, 1e-9)))[..., None]


def propulsion_power_w(speed_mps: Tensor, uav: UavSettings) -> Tensor:
    """Blade, induced and parasite power of a rotary-wing UAV in level flight (eq. 38).

    By momentum theory, the induced velocity grows with the weight's square root, and its power with the power 1.5.
    """
    squared = speed_mps * speed_mps
    ratio = squared / (2 * uav.induced_speed_mps**2 * uav.load_factor)
    induced = (torch.hypot(ratio, torch.ones_like(ratio)) + ratio).rsqrt()  # Rationalised: no cancellation.
    drag = 0.5 * uav.drag_ratio * uav.air_density * uav.rotor_solidity * uav.rotor_area_m2
    blade = torch.full_like(ratio, uav.blade_power_w).add(squared, alpha=3 * uav.blade_power_w / uav.tip_speed_mps**2)
    return blade.add(induced, alpha=uav.induced_power_w * uav.load_factor**1.5).addcmul(squared, speed_mps, value=drag)


def flight_energy_j(move_m: Tensor, settings: TwinSettings, with_surface: bool = True) -> Tensor:
    """Of one slot's move (eqs. 37 and 39), none on a building, and of an active surface: [..., 2 or 3] -> [...].

    A climb adds the weight times the height. A descent gives nothing back.
    """
    slot_s, surface = settings.episode.slot_s, settings.surface
    energy_j = propulsion_power_w(length(move_m[..., :2]) / slot_s, settings.uav) * (slot_s if surface.flies else 0)
    if move_m.shape[-1] == 3:
        energy_j = energy_j + settings.uav.climb_j_per_m * move_m[..., 2].relu()
    return energy_j + surface.power_w * slot_s if surface.is_active and with_surface else energy_j


def in_body_frame(direction: Tensor, attitude: Tensor) -> Tensor:
    """As a UAV sees it after this roll, pitch and yaw, in radians: [episodes, links, 3] and [episodes, 3]."""
    for angle in attitude.T[..., None]:  # Each turn is about the first axis, which then goes last.
        axis, first, second = direction.unbind(dim=-1)
        cosine, sine = angle.cos(), angle.sin()
        direction = torch.stack([first * cosine + second * sine, second * cosine - first * sine, axis], dim=-1)
    return direction
