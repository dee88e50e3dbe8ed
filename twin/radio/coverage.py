"""What a car anywhere on the roads would receive in one slot, and what it could overhear."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from startwin_core.tensors import map_tensors, mean_over_active
from twin.channel.fading import Links, Scatter, array_response, by_antenna, draw_channels
from twin.environment import Step
from twin.radio.matrix import FEW_ANTENNAS, Rows
from twin.radio.precoder import Precoder
from twin.radio.rates import ReceivedPowers
from twin.radio.state import SlotState
from twin.radio.surface import on_reflect_side
from twin.scene import Scene

FADING_DRAWS = 48
PATHS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Coverage:
    """Means over fading, without shadowing, one for each place."""

    power_dbm: Tensor
    """Of the users' signals."""
    direct_power_dbm: Tensor
    """Without the surface."""
    noise_dbm: Tensor
    """Of the artificial noise."""
    exposed: Tensor
    """The share of the users in play that a lone eavesdropper there would put in secrecy outage.

    A user is in play if its rate reaches the secrecy threshold.
    """


def coverage(scene: Scene, step: Step, xy_m: Tensor) -> Coverage:
    """For the first episode of `step`, with its feeder channel, coefficients and precoder. `xy_m` is [places, 2]."""
    settings = scene.settings
    xyz_m = torch.nn.functional.pad(xy_m, (0, 1), value=settings.vehicles.height_m)
    generator = torch.Generator(xyz_m.device).manual_seed(0)
    antennas = settings.radio.bs_antennas
    each = (
        settings.vehicles.users**2
        + settings.surface.elements * max(1, antennas // 4 * (antennas <= FEW_ANTENNAS))
        + antennas
    )
    parts = xyz_m.split(max(1, PATHS_AT_ONCE // (FADING_DRAWS * each)))
    return Coverage(*torch.cat([_some_places(scene, step, part, generator) for part in parts], dim=-1))


def radiation_pattern(scene: Scene, step: Step, bearings: Tensor) -> Tensor:
    """The power of the users' signals and of the noise, in dB over P_max from one antenna: [2, bearings]."""
    level = torch.stack([bearings.cos(), bearings.sin(), torch.zeros_like(bearings)], dim=-1)
    precoder = _precoder_of(step)
    streams, noise = precoder.powers_at(array_response(level, scene.settings))
    signals = (streams * precoder.shares).sum(dim=-1)
    return 10 * torch.stack([signals, noise.expand_as(signals)])[:, 0].log10()


def _precoder_of(step: Step) -> Precoder:
    action, settings = step.action, step.scene.settings
    matrix = action.power_w.sqrt().unsqueeze(-2).to(torch.complex64) if action.precoder is None else action.precoder
    return Precoder.of(matrix[:1] / settings.radio.power_w**0.5, settings.vehicles.users)


def _some_places(scene: Scene, step: Step, xyz_m: Tensor, generator: torch.Generator) -> Tensor:
    """Each draw at each place is a visitor to the episode's slot."""
    settings, users, precoder = scene.settings, scene.settings.vehicles.users, _precoder_of(step)
    state = _with_visitors(scene, step, xyz_m.repeat(FADING_DRAWS, 1), generator)
    beta, phases = map_tensors(lambda part: part[:1], (step.action.beta, step.action.phases))
    rows = Rows(state, beta, phases, settings)
    as_a_car = settings.model_copy(update={"radio": settings.radio.model_copy(update={"eavesdropper_side": "own"})})
    (signals, noise), (direct, _) = (
        replace(rows, settings=as_a_car, phases=each).lit_powers(precoder) for each in (phases, None)
    )
    rate, leak = _one_by_one(rows.powers(precoder), len(xyz_m) * FADING_DRAWS).rates_bps(
        precoder.shares, settings.radio
    )
    least_bps = settings.service.min_secrecy_mbps * 1e6
    exposed = mean_over_active((rate - leak < least_bps).float(), rate >= least_bps)
    found = torch.stack([*torch.cat([signals, direct, noise])[:, users:], exposed])
    snrs, exposed = found.unflatten(1, (FADING_DRAWS, -1)).mean(dim=1).split([3, 1])
    return torch.cat([10 * snrs.log10() + settings.radio.noise_dbm, exposed])


def _with_visitors(scene: Scene, step: Step, xyz_m: Tensor, generator: torch.Generator) -> SlotState:
    """One episode, whose eavesdroppers are at these places."""
    settings, truth, users = scene.settings, step.truth, scene.settings.vehicles.users
    paths = scene.paths(truth.uav_xyz_m[:1, None], xyz_m[None])
    paths = paths if step.attitude is None else scene.tilted(paths, step.attitude[:1])
    count, elements, more = len(xyz_m), settings.surface.elements, settings.radio.bs_antennas - 1
    shapes = [(count,), (1 + count, elements), (more, count), (more, elements)][: 4 if more else 2]
    scatter = (
        torch.randn(1, *each, dtype=torch.complex64, device=xyz_m.device, generator=generator) for each in shapes
    )
    drawn, known = by_antenna(draw_channels(paths, paths.gain, Scatter(*scatter), settings)), by_antenna(truth.channels)

    def after_users(of_cars: Tensor, of_visitors: Tensor) -> Tensor:
        return torch.cat([of_cars[:1, :users], of_visitors], dim=1)

    links = Links(after_users(known.direct, drawn.direct), known.feeder[:1], after_users(known.air, drawn.air))
    side = after_users(truth.reflect_side, on_reflect_side(paths, settings.surface)[:, 0])
    return SlotState(links.direct[..., 0], links.air, side, torch.ones_like(side), truth.queue[:1], links=links)


def _one_by_one(received: ReceivedPowers, visitors: int) -> ReceivedPowers:
    """From one episode with all the visitors, to an episode for each."""
    users = received.shares.shape[-1]
    of_users, of_visitors = received.snrs[0, :, :users], received.snrs[0, :, users:].unflatten(1, (-1, visitors))
    snrs = torch.cat([of_users.expand(visitors, -1, -1, -1), of_visitors.movedim(2, 0)], dim=-2)
    return replace(received, snrs=snrs, overhears=received.overhears[0].unflatten(0, (-1, visitors)).transpose(0, 1))
