"""The UAV's speed limit and propulsion power (eqs. 5, 37-39 and 66)."""

from torch import Tensor

from twin.settings import UavSettings


def length_m(move_m: Tensor) -> Tensor:
    return move_m.norm(dim=-1)


def limit_move(move_m: Tensor, max_move_m: float) -> Tensor:
    """Shorten a move that is too long (eq. 66). Shapes: [..., 2] -> [..., 2]."""
    return move_m * (max_move_m / length_m(move_m).clamp(min=max(max_move_m, 1e-9)))[..., None]


def propulsion_power_w(speed_mps: Tensor, uav: UavSettings) -> Tensor:
    """Blade, induced and parasite power of a rotary-wing UAV in level flight (eq. 38)."""
    squared = speed_mps.square()
    ratio = squared / (2 * uav.induced_speed_mps**2)
    blade = uav.blade_power_w * (1 + 3 / uav.tip_speed_mps**2 * squared)
    induced = uav.induced_power_w * ((1 + ratio.square()).sqrt() + ratio).rsqrt()  # Rationalised: no cancellation.
    drag = 0.5 * uav.drag_ratio * uav.air_density * uav.rotor_solidity * uav.rotor_area_m2
    return blade + induced + drag * squared * speed_mps


def flight_energy_j(move_m: Tensor, slot_s: float, uav: UavSettings) -> Tensor:
    """The energy of one slot's move (eqs. 37 and 39). Shapes: [..., 2] -> [...]."""
    return propulsion_power_w(length_m(move_m) / slot_s, uav) * slot_s
