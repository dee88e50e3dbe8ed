"""3GPP's laws: TR 38.901's UMi and UMa on the ground, and TR 36.777's UMi-AV in the air. Losses are in dB."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from startwin_core.tensors import length
from twin.channel.propagation import DIRECT, FEEDER, Propagation, Rays
from twin.settings import TwinSettings
from twin.settings.radio import SPEED_OF_LIGHT_MPS

AERIAL_FROM_M = 22.5
CLEAR_RICIAN = 10 ** (9 / 10)
AERIAL_BLOCKED_SHADOWING_DB = 8.0


class _Ground(NamedTuple):
    clear: tuple[float, float]
    """The constant and the factor of lg d, up to the breakpoint."""
    blocked: tuple[float, float, float, float]
    """The constant, and the factors of lg d, lg f and the terminal's height above 1.5 m."""
    shadowing_db: tuple[float, float]
    """Clear, then blocked."""
    decorrelation_m: tuple[float, float]


GROUND = {
    "umi": _Ground((32.4, 21), (22.4, 35.3, 21.3, 0.3), (4.0, 7.82), (10.0, 13.0)),
    "uma": _Ground((28.0, 22), (13.54, 39.08, 20, 0.6), (4.0, 6.0), (37.0, 50.0)),
}


def ground_loss_db(
    law: str, ground_m: Tensor, station_m: Tensor, terminal_m: Tensor, blocked: Tensor, carrier_ghz: float
) -> Tensor:
    """Between a station and a terminal at these heights, `ground_m` apart. All tensors broadcast."""
    (at_1_m, slope), (blocked_at_1_m, blocked_slope, per_lg_f, per_metre) = GROUND[law][:2]
    lg_f, rise = math.log10(carrier_ghz), (station_m - terminal_m).square()
    lg_d = (ground_m.square() + rise).clamp(min=1).log10() / 2
    breakpoint_m = 4e9 * carrier_ghz / SPEED_OF_LIGHT_MPS * (station_m - 1) * (terminal_m - 1)
    beyond = 40 * lg_d - (40 - slope) / 2 * (breakpoint_m.square() + rise).log10()
    clear_db = at_1_m + 20 * lg_f + torch.where(ground_m <= breakpoint_m, slope * lg_d, beyond)
    blocked_db = blocked_at_1_m + per_lg_f * lg_f + blocked_slope * lg_d - per_metre * (terminal_m - 1.5)
    return torch.where(blocked, clear_db.maximum(blocked_db), clear_db)


def aerial_loss_db(distance_m: Tensor, height_m: Tensor, blocked: Tensor, carrier_ghz: float) -> Tensor:
    """UMi-AV, to a UAV between 22.5 and 300 m up. All tensors broadcast."""
    lg_d, lg_h = distance_m.log10(), height_m.log10()
    clear_db = (20 * math.log10(40 * math.pi / 3) + 20 * lg_d).maximum(30.9 + (22.25 - 0.5 * lg_h) * lg_d)
    blocked_db = clear_db.maximum(32.4 + (43.2 - 7.6 * lg_h) * lg_d)
    return 20 * math.log10(carrier_ghz) + torch.where(blocked, blocked_db, clear_db)


def standard_law(rays: Rays, settings: TwinSettings) -> Propagation:
    """The aerial law for both hops of a surface above 22.5 m, else the ground law.

    Under the ground law, the surface is the BS's terminal and the cars' station.

    TR 36.777 covers the link between a BS and a UAV. Using it from the UAV to a car is our assumption, and so are the
    ground law's Rician factor and decorrelation distance in the air.
    """
    law = "uma" if settings.channel.law == "uma" else "umi"
    carrier_ghz, ground, blocked = settings.radio.carrier_ghz, GROUND[law], rays.blocked
    start_m, end_m = rays.start_xyz_m[..., 2], rays.end_xyz_m[..., 2]
    aerial = (rays.kind != DIRECT) & (start_m > AERIAL_FROM_M)
    ground_m = length((rays.end_xyz_m - rays.start_xyz_m)[..., :2])
    # The feeder runs from the surface to the BS, and every other link ends at its terminal.
    station_m, terminal_m = (
        torch.where(rays.kind == FEEDER, end_m, start_m),
        torch.where(rays.kind == FEEDER, start_m, end_m),
    )
    terminal_m = terminal_m.clamp(min=1.001)  # An empty seat lies at the origin.
    return Propagation(
        loss_db=torch.where(
            aerial,
            aerial_loss_db(rays.distance_m, start_m, blocked, carrier_ghz),
            ground_loss_db(law, ground_m, station_m, terminal_m, blocked, carrier_ghz),
        ),
        rician=CLEAR_RICIAN * ~blocked,
        shadowing_db=torch.where(
            aerial,
            (5 * (-0.01 * start_m).exp()).clamp(min=2).masked_fill(blocked, AERIAL_BLOCKED_SHADOWING_DB),
            torch.where(blocked, ground.shadowing_db[1], ground.shadowing_db[0]),
        ),
        decorrelation_m=torch.where(blocked, ground.decorrelation_m[1], ground.decorrelation_m[0]),
    )
