"""What a car anywhere on the roads would receive in one slot, and what it could overhear."""

from dataclasses import dataclass

import torch
from torch import Tensor

from twin.channel import Links, draw_channels, mean_gains
from twin.environment import Step
from twin.link import cascade, equivalent_channels, rate_bps, secrecy_rate_bps, squared_magnitude
from twin.scene import Scene
from twin.slot import mean_over_active
from twin.surface import on_reflect_side

FADING_DRAWS = 48
PATHS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Coverage:
    """Means over fading, one for each place."""

    power_dbm: Tensor
    direct_power_dbm: Tensor
    """Without the surface."""
    exposed: Tensor
    """The share of the users in play that a lone eavesdropper there would put in secrecy outage.

    A user is in play if its rate reaches the secrecy threshold.
    """


def coverage(scene: Scene, step: Step, xy_m: Tensor) -> Coverage:
    """For the first episode of `step`, with its feeder channel, coefficients and powers. `xy_m` is [places, 2]."""
    xyz_m = torch.nn.functional.pad(xy_m, (0, 1), value=scene.settings.vehicles.height_m)
    generator = torch.Generator(xyz_m.device).manual_seed(0)
    size = max(1, PATHS_AT_ONCE // (FADING_DRAWS * scene.settings.surface.elements))
    return Coverage(*torch.cat([_some_places(scene, step, part, generator) for part in xyz_m.split(size)], dim=-1))


def _some_places(scene: Scene, step: Step, xyz_m: Tensor, generator: torch.Generator) -> Tensor:
    settings, radio, truth = scene.settings, scene.settings.radio, step.truth
    bs, uav, feeder = scene.bs_xyz_m, truth.uav_xyz_m[0], truth.channels.feeder[0]
    blocked = scene.blocked(uav, xyz_m)
    shape = (FADING_DRAWS, len(xyz_m), 1 + settings.surface.elements)
    noise = torch.randn(shape, dtype=feeder.dtype, device=feeder.device, generator=generator)
    gain = mean_gains(bs, uav, xyz_m, blocked, settings)
    drawn = draw_channels(bs, uav, xyz_m, blocked, gain, Links(noise[..., 0], feeder, noise[..., 1:]), settings)
    paths = cascade(Links(drawn.direct, feeder, drawn.air))
    reflected, transmitted = squared_magnitude(
        equivalent_channels(drawn.direct, paths, step.service.coefficients[0])
    ).unbind(1)
    own = torch.where(on_reflect_side(bs, uav, xyz_m), reflected, transmitted)
    heard = own[..., None]
    if radio.eavesdropper_side == "user":
        heard = torch.where(
            truth.reflect_side[0, : settings.vehicles.users], reflected[..., None], transmitted[..., None]
        )
    power_w, rates, least_bps = (
        step.action.power_w[0],
        step.service.rate_bps[0],
        settings.service.min_secrecy_mbps * 1e6,
    )
    outage = secrecy_rate_bps(rates, rate_bps(heard, power_w, radio)) < least_bps
    powers_dbm = 10 * torch.log10(power_w.sum() * torch.stack([own.mean(dim=0), gain.direct])) + 30
    return torch.cat([powers_dbm, mean_over_active(outage.float(), rates >= least_bps).mean(dim=0)[None]])
