"""What a car anywhere on the roads would receive in one slot, and what it could overhear."""

from dataclasses import dataclass

import torch
from torch import Tensor

from startwin_core.tensors import mean_over_active
from twin.channel.fading import Links, Scatter, draw_channels
from twin.environment import Step
from twin.radio.link import cascade, own_side
from twin.radio.slot import received_powers
from twin.radio.state import SlotState
from twin.radio.surface import on_reflect_side
from twin.scene import Scene

FADING_DRAWS = 48
PATHS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Coverage:
    """Means over fading, without shadowing, one for each place."""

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
    size = max(
        1, PATHS_AT_ONCE // (FADING_DRAWS * (scene.settings.vehicles.users**2 + scene.settings.surface.elements))
    )
    return Coverage(*torch.cat([_some_places(scene, step, part, generator) for part in xyz_m.split(size)], dim=-1))


def _some_places(scene: Scene, step: Step, xyz_m: Tensor, generator: torch.Generator) -> Tensor:
    """Each draw at each place is a slot of its own: the episode's users, and one eavesdropper at that place."""
    settings, truth, users = scene.settings, step.truth, scene.settings.vehicles.users
    xyz_m = xyz_m.repeat(FADING_DRAWS, 1)[:, None]
    paths = scene.paths(truth.uav_xyz_m[:1].expand_as(xyz_m), xyz_m)
    shape = (len(xyz_m), 2, 1 + settings.surface.elements)
    scatter = torch.randn(shape, dtype=torch.complex64, device=xyz_m.device, generator=generator)
    drawn = draw_channels(paths, paths.gain, Scatter(scatter[:, 1:, 0], scatter[..., 1:]), settings)
    side = on_reflect_side(paths, settings.surface)[:, 0]
    reflected = (cascade(Links(drawn.direct, truth.channels.feeder[:1], drawn.air)) @ step.coefficients[0].T).mT

    def with_users(of_cars: Tensor, of_visitor: Tensor) -> Tensor:
        return torch.cat([of_cars[:1, ..., :users].expand(*of_visitor.shape[:-1], users), of_visitor], dim=-1)

    direct, side = with_users(truth.channels.direct, drawn.direct), with_users(truth.reflect_side, side)
    state = SlotState(direct, direct[..., None][..., :0], side, torch.ones_like(side), truth.queue[:1])
    reflected, power_w = with_users(step.reflected, reflected), step.action.power_w[0]
    rate, leak = received_powers(state, step.action.beta[:1], reflected, power_w, settings).rates_bps(settings.radio)
    least_bps = settings.service.min_secrecy_mbps * 1e6
    exposed = mean_over_active((rate - leak < least_bps).float(), rate >= least_bps)
    gain = own_side(state.gain_with(reflected), state.reflect_side)[:, -1]
    gain, direct_gain, exposed = torch.stack([gain, paths.gain[:, 0], exposed]).unflatten(1, (FADING_DRAWS, -1)).mean(1)
    return torch.stack([*(10 * torch.log10(power_w.sum() * torch.stack([gain, direct_gain])) + 30), exposed])
