"""Fading, the panel's phases, and channel estimates (eqs. 10-16)."""

import math
from functools import cache

import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.kernels import Kernel, row_share, shares
from startwin_core.tensors import constant, leading, map_tensors, phasor, tensor_record
from twin.channel.propagation import Propagation, Rays
from twin.settings import TwinSettings


@tensor_record
class Links:
    """One tensor for each kind of link, over leading axes of episodes. Cars are users first, then eavesdroppers."""

    direct: Tensor
    """BS to car: [..., cars]. An array's channels have a last axis of antennas, here and in the feeder."""
    feeder: Tensor
    """BS to surface: [...], or [..., elements] for channels."""
    air: Tensor
    """Surface to car: [..., cars], or [..., cars, elements] for channels."""


@tensor_record
class Scatter:
    """CN(0, 1) draws for a slot."""

    direct: Tensor
    """[episodes, cars]."""
    hops: Tensor
    """[episodes, 1 + cars, elements]: the feeder, then the surface's link to each car."""
    more_direct: Tensor | None = None
    """[episodes, antennas after the first, cars]."""
    more_feeder: Tensor | None = None
    """[episodes, antennas after the first, elements]."""

    @property
    def links(self) -> Links:
        first = Links(self.direct, self.hops[:, 0], self.hops[:, 1:])
        if self.more_direct is None or self.more_feeder is None:
            return first
        direct, feeder = (
            torch.cat([one.unsqueeze(-1), more.mT], dim=-1)
            for one, more in ((first.direct, self.more_direct), (first.feeder, self.more_feeder))
        )
        return Links(direct, feeder, first.air)


@tensor_record
class Paths:
    """The links from the BS to each car, from places of the surface to the BS, then from each place to each car."""

    cars: int
    rays: Rays
    propagation: Propagation
    gain: Tensor
    """[episodes, links]: the mean power gain without shadowing, the element's pattern included."""
    tilted: Tensor | None = None
    """The rays' directions in the frame of a panel that jitters."""

    @property
    def at_panel(self) -> Tensor:
        return self.rays.direction if self.tilted is None else self.tilted

    def by_place(self, values: Tensor) -> Links:
        """[episodes, links] as [episodes, cars], [episodes, places] and [episodes, places, cars]."""
        places = (values.shape[1] - self.cars) // (1 + self.cars)
        direct, feeder, air = values.split_with_sizes([self.cars, places, places * self.cars], dim=1)
        return Links(direct, feeder, air.unflatten(1, (places, self.cars)))

    def by_kind(self, values: Tensor) -> Links:
        """As `by_place`, where there is one place, without its axis."""
        direct, feeder, air = values.split_with_sizes([self.cars, 1, self.cars], dim=1)
        return Links(direct, feeder.squeeze(1), air)


def heading(yaw_deg: float, device: torch.device) -> Tensor:
    """The horizontal unit vector, such as the panel's normal."""
    return constant((math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg)), 0.0), device)


@cache
def _phase_slopes(elements: int, yaw_deg: float, device: torch.device) -> tuple[Tensor, list[int]]:
    """pi times each column's and row's offset in half wavelengths, [3, columns + rows]; and those two counts."""
    rows = max(count for count in range(1, math.isqrt(elements) + 1) if elements % count == 0)
    across = [-math.sin(math.radians(yaw_deg)), math.cos(math.radians(yaw_deg)), 0]
    offsets = [[index * part for part in across] for index in range(elements // rows)] + [
        [0, 0, up] for up in range(rows)
    ]
    return math.pi * torch.tensor(offsets, device=device).T, [elements // rows, rows]


def _hops(
    direction: Tensor, steady: Tensor, diffuse: Tensor, scatter: Tensor | None, settings: TwinSettings
) -> tuple[Tensor, Tensor]:
    """steady exp(j pi u . (0, i, j)) + diffuse scatter, in the frame of the vertical half-wavelength panel, j fastest.

    Shapes: [episodes, 1 + cars] with a last axis of 3, of 1, none, and of elements -> the feeder, and the air links.
    """
    slopes, counts = _phase_slopes(settings.surface.elements, settings.surface.yaw_deg, direction.device)
    (columns, rows), (episodes, links) = phasor(direction @ slopes).split_with_sizes(counts, dim=-1), diffuse.shape
    drawn = columns.new_empty(0, links, *counts) if scatter is None else scatter.unflatten(-1, counts)
    parts = [each.contiguous() for each in (steady * columns, rows, diffuse, drawn)]
    _steer(feeder := columns.new_empty(episodes, 1, *counts), 0, *parts)
    _steer(air := columns.new_empty(episodes, links - 1, *counts), 1, *parts)
    return feeder.flatten(1), air.flatten(2)


@Kernel
def _steer(
    worker: int,
    workers: int,
    out: NDArray,
    first_link: int,
    columns: NDArray,
    rows: NDArray,
    diffuse: NDArray,
    scatter: NDArray,
) -> None:
    episodes, links, width, height = out.shape
    for share in range(worker, shares(episodes * links, height, workers), workers):
        episode, own, first, stop = row_share(share, links, height, workers)
        link = first_link + own
        for column in range(width):
            turn, deviation = columns[episode, link, column], diffuse[episode, link]
            for row in range(first, stop):
                value = turn * rows[episode, link, row]
                if len(scatter):
                    value += deviation * scatter[episode, link, column, row]
                out[episode, own, column, row] = value


def rician_amplitudes(gain: Tensor, factor: Tensor | float) -> tuple[Tensor, Tensor]:
    """The steady and the diffuse amplitude of a link whose mean power is `gain` (eq. 9)."""
    diffuse = gain / (1 + factor)
    return (diffuse * factor).sqrt(), diffuse.sqrt()


def draw_channels(paths: Paths, gain: Tensor, scatter: Scatter | None, settings: TwinSettings) -> Links:
    """The channels h_d, h_br and g (eqs. 10-14), for one place of the surface. Without `scatter`, their steady parts.

    The line-of-sight cascade conj(g) h_br has the phase pi (u_BS + u_car) . (0, i, j), and the direct link that of its
    length. `gain` is [episodes, links].
    """
    cars, rays = paths.cars, paths.rays
    steady, diffuse = rician_amplitudes(gain, paths.propagation.rician)
    cycles = (rays.distance_m[:, :cars] / settings.radio.wavelength_m).frac()
    direct = torch.polar(steady[:, :cars], cycles * (-2 * math.pi))
    signs, amplitude = constant(((1.0,),) + ((-1.0,),) * cars, gain.device), steady[:, cars:, None]
    if paths.tilted is not None:  # The panel turns about its centre, where the phase stays.
        turn = (rays.direction - paths.tilted)[:, cars:] * signs
        amplitude = amplitude * phasor(turn @ _centre(settings, gain.device))
    drawn = None if scatter is None or settings.radio.has_array else scatter.hops
    channels = Links(direct, *_hops(paths.at_panel[:, cars:] * signs, amplitude, diffuse[:, cars:], drawn, settings))
    if settings.radio.has_array:
        channels = _from_each_antenna(channels, paths, settings)
        return channels if scatter is None else _plus(channels, paths.by_kind(diffuse), scatter)
    if scatter is not None:
        direct.addcmul_(diffuse[:, :cars], scatter.direct)
    return channels


def _centre(settings: TwinSettings, device: torch.device) -> Tensor:
    """pi times its offset from the first element, in half wavelengths: [3, 1]."""
    slopes, counts = _phase_slopes(settings.surface.elements, settings.surface.yaw_deg, device)
    columns, rows = slopes.split_with_sizes(counts, dim=-1)
    return columns.mean(dim=-1, keepdim=True) + rows.mean(dim=-1, keepdim=True)


def array_response(direction: Tensor, settings: TwinSettings) -> Tensor:
    """Towards the unit vector u, the BS's antenna n has the phase pi n u . axis: [..., 3] -> [..., antennas]."""
    radio, device = settings.radio, direction.device
    along = direction @ heading(radio.bs_yaw_deg, device)
    return phasor(along.unsqueeze(-1) * (math.pi * torch.arange(radio.bs_antennas, device=device)))


def _from_each_antenna(first: Links, paths: Paths, settings: TwinSettings) -> Links:
    turns = array_response(paths.rays.direction[:, : paths.cars + 1], settings)
    # The feeder's ray runs towards the BS.
    return Links(first.direct[..., None] * turns[:, :-1], first.feeder[..., None] * turns[:, -1:].conj(), first.air)


def _plus(channels: Links, deviations: Links, scatter: Scatter) -> Links:
    """With scatter of each link's standard deviation."""

    def add(channel: Tensor, deviation: Tensor, drawn: Tensor) -> Tensor:
        return channel + leading(deviation, drawn) * drawn

    return map_tensors(add, channels, deviations, scatter.links)


def estimate_channels(true: Links, gain: Links, error: Scatter, csi_error: float) -> Links:
    """What the controller knows (eqs. 15-16).

    The error is relative to each link's RMS amplitude. The paper's absolute 0.02 would be thousands of times the
    channel.
    """
    return _plus(true, map_tensors(lambda mean: csi_error * mean.sqrt(), gain), error)


def by_antenna(channels: Links) -> Links:
    """With an axis of antennas, even for one."""
    if channels.feeder.dim() == channels.air.dim():
        return channels
    return Links(channels.direct.unsqueeze(-1), channels.feeder.unsqueeze(-1), channels.air)
