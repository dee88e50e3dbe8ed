"""What a car anywhere on the roads would receive in one slot, and what it could overhear."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import leading, map_tensors, mean_over_active, squared_magnitude
from twin.channel.fading import Links, array_response, by_antenna, draw_channels, rician_amplitudes
from twin.environment import Step
from twin.radio.matrix import FEW_ANTENNAS, Rows
from twin.radio.precoder import Precoder
from twin.radio.rates import ReceivedPowers
from twin.radio.state import SlotState
from twin.radio.surface import on_reflect_side
from twin.scene import Scene

FADING_DRAWS, SCATTER_DRAWS = 48, 128
"""At each place, and over the elements, which places share."""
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
    of_surface = settings.surface.elements * max(1, antennas // 4 * (antennas <= FEW_ANTENNAS))
    parts = xyz_m.split(max(1, PATHS_AT_ONCE // (FADING_DRAWS * (settings.vehicles.users**2 + antennas) + of_surface)))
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
    rows = _with_visitors(scene, step, xyz_m, generator)
    as_a_car = settings.model_copy(update={"radio": settings.radio.model_copy(update={"eavesdropper_side": "own"})})
    (signals, noise), (direct, _) = (
        replace(rows, settings=as_a_car, phases=each).lit_powers(precoder) for each in (rows.phases, None)
    )
    rate, leak = _one_by_one(rows.powers(precoder), len(xyz_m) * FADING_DRAWS).rates_bps(
        precoder.shares, settings.radio
    )
    least_bps = settings.service.min_secrecy_mbps * 1e6
    exposed = mean_over_active((rate - leak < least_bps).float(), rate >= least_bps)
    found = torch.stack([*torch.cat([signals, direct, noise])[:, users:], exposed])
    snrs, exposed = found.unflatten(1, (FADING_DRAWS, -1)).mean(dim=1).split([3, 1])
    return torch.cat([10 * snrs.log10() + settings.radio.noise_dbm, exposed])


@dataclass(frozen=True)
class _VisitorRows(Rows):
    """A row is linear in the air link, so each line of sight and each draw of scatter crosses the elements once."""

    terms: SlotState
    """Its cars are the users, each place's line of sight, then draws of scatter on the one side and on the other."""
    picks: Tensor
    """[2, visitors]: each one's two terms, counted from after the users."""
    weights: Tensor
    """[visitors]: of the scatter."""

    @cached_property
    def _of_terms(self) -> Rows:
        return Rows(self.terms, self.beta, self.phases, self.settings)

    @cached_property
    def _reflected(self) -> Tensor:
        return self._mixed(self._of_terms._reflected, self.weights.unsqueeze(-1))

    @cached_property
    def _amplified_noise(self) -> Tensor:
        """Without the product of the two terms, whose mean is 0."""
        return self._mixed(self._of_terms._amplified_noise, squared_magnitude(self.weights))

    def _mixed(self, values: Tensor, weights: Tensor) -> Tensor:
        users = self.settings.vehicles.users
        of_terms = values[:, users:].unflatten(1, (-1, self.terms.active.shape[1] - users))
        steady, scatter = of_terms[:, :, self.picks].unbind(dim=2)
        return torch.cat([values[:, :users], (steady + weights * scatter).flatten(1, 2)], dim=1)


def _with_visitors(scene: Scene, step: Step, xyz_m: Tensor, generator: torch.Generator) -> Rows:
    """One episode, whose eavesdroppers are at these places, once for each draw."""
    settings, truth, users, device = scene.settings, step.truth, scene.settings.vehicles.users, xyz_m.device
    paths = scene.paths(truth.uav_xyz_m[:1, None], xyz_m[None])
    paths = paths if step.attitude is None else scene.tilted(paths, step.attitude[:1])
    steady, known = by_antenna(draw_channels(paths, paths.gain, None, settings)), by_antenna(truth.channels)
    diffuse = paths.by_kind(rician_amplitudes(paths.gain, paths.propagation.rician)[1])
    side = on_reflect_side(paths, settings.surface)[:, 0]

    def drawn(*shape: int) -> Tensor:
        return torch.randn(*shape, dtype=torch.complex64, device=device, generator=generator)

    def state_of(direct: Tensor, air: Tensor, sides: Tensor) -> SlotState:
        """With the users first."""
        direct, air, sides = (
            torch.cat(
                [of_cars[:1, :users, : others.shape[-1]] if others.dim() == 3 else of_cars[:1, :users], others], 1
            )
            for of_cars, others in ((known.direct, direct), (known.air, air), (truth.reflect_side, sides))
        )
        links = Links(direct, known.feeder[:1], air)
        return SlotState(direct[..., 0], air, sides, torch.ones_like(sides), truth.queue[:1], links=links)

    air = torch.cat([steady.air, drawn(1, SCATTER_DRAWS, settings.surface.elements).repeat(1, 2, 1)], dim=1)
    sides = torch.cat([side, torch.arange(2 * SCATTER_DRAWS, device=device)[None] < SCATTER_DRAWS], dim=1)
    terms = state_of(air.new_zeros((*sides.shape, settings.radio.bs_antennas)), air, sides)

    place = torch.arange(len(xyz_m), device=device).repeat(FADING_DRAWS)
    scatter = torch.randint(SCATTER_DRAWS, place.shape, device=device, generator=generator)
    picks = torch.stack([place, len(xyz_m) + scatter + SCATTER_DRAWS * ~side[0, place]])
    direct = steady.direct[:, place]
    direct = direct + leading(diffuse.direct[:, place], direct) * drawn(*direct.shape)
    beta, phases = map_tensors(lambda part: part[:1], (step.action.beta, step.action.phases))
    weights = diffuse.air[0, place] * drawn(len(place)).sgn()
    return _VisitorRows(
        state_of(direct, direct[..., :0], side[:, place]), beta, phases, settings, terms, picks, weights
    )


def _one_by_one(received: ReceivedPowers, visitors: int) -> ReceivedPowers:
    """From one episode with all the visitors, to an episode for each."""
    users = received.shares.shape[-1]
    of_users, of_visitors = received.snrs[0, :, :users], received.snrs[0, :, users:].unflatten(1, (-1, visitors))
    snrs = torch.cat([of_users.expand(visitors, -1, -1, -1), of_visitors.movedim(2, 0)], dim=-2)
    return replace(received, snrs=snrs, overhears=received.overhears[0].unflatten(0, (-1, visitors)).transpose(0, 1))
