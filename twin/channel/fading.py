"""Fading, the panel's phases, and channel estimates (eqs. 10-16)."""

import math
from functools import cache

import torch
from torch import Tensor

from startwin_core.tensors import constant, phasor, tensor_record
from twin.channel.propagation import Propagation, Rays
from twin.settings import TwinSettings


@tensor_record
class Links:
    """One tensor for each kind of link, over leading axes of episodes. Cars are users first, then eavesdroppers."""

    direct: Tensor
    """BS to car: [..., cars]."""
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


@tensor_record
class Paths:
    """The links from the BS to each car, from places of the surface to the BS, then from each place to each car."""

    cars: int
    rays: Rays
    propagation: Propagation
    gain: Tensor
    """[episodes, links]: the mean power gain without shadowing, the element's pattern included."""

    def by_place(self, values: Tensor) -> Links:
        """[episodes, links] as [episodes, cars], [episodes, places] and [episodes, places, cars]."""
        places = (values.shape[1] - self.cars) // (1 + self.cars)
        direct, feeder, air = values.split_with_sizes([self.cars, places, places * self.cars], dim=1)
        return Links(direct, feeder, air.unflatten(1, (places, self.cars)))

    def by_kind(self, values: Tensor) -> Links:
        """As `by_place`, where there is one place, without its axis."""
        direct, feeder, air = values.split_with_sizes([self.cars, 1, self.cars], dim=1)
        return Links(direct, feeder.squeeze(1), air)


def panel_normal(yaw_deg: float, device: torch.device) -> Tensor:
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


def steering(direction: Tensor, amplitude: Tensor, settings: TwinSettings) -> Tensor:
    """amplitude exp(j pi u . (0, i, j)) in the frame of the vertical half-wavelength panel, j fastest.

    Shapes: [..., 3] and [..., 1] -> [..., elements].
    """
    slopes, counts = _phase_slopes(settings.surface.elements, settings.surface.yaw_deg, direction.device)
    columns, rows = phasor(direction @ slopes).split_with_sizes(counts, dim=-1)
    return ((amplitude * columns).unsqueeze(-1) * rows.unsqueeze(-2)).flatten(-2)


def rician_amplitudes(gain: Tensor, factor: Tensor | float) -> tuple[Tensor, Tensor]:
    """The steady and the diffuse amplitude of a link whose mean power is `gain` (eq. 9)."""
    diffuse = gain / (1 + factor)
    return (diffuse * factor).sqrt(), diffuse.sqrt()


def _as_links(direct: Tensor, hops: Tensor) -> Links:
    return Links(direct, hops[:, 0], hops[:, 1:])


def draw_channels(paths: Paths, gain: Tensor, scatter: Scatter | None, settings: TwinSettings) -> Links:
    """The channels h_d, h_br and g (eqs. 10-14), for one place of the surface. Without `scatter`, their steady parts.

    The line-of-sight cascade conj(g) h_br has the phase pi (u_BS + u_car) . (0, i, j), and the direct link that of its
    length. `gain` is [episodes, links].
    """
    cars, rays = paths.cars, paths.rays
    steady, diffuse = rician_amplitudes(gain, paths.propagation.rician)
    cycles = (rays.distance_m[:, :cars] / settings.radio.wavelength_m).frac()
    direct = torch.polar(steady[:, :cars], cycles * (-2 * math.pi))
    arriving = rays.direction[:, cars:] * constant(((1.0,),) + ((-1.0,),) * cars, gain.device)
    hops = steering(arriving, steady[:, cars:, None], settings)
    if scatter is not None:
        direct.addcmul_(diffuse[:, :cars], scatter.direct)
        torch.view_as_real(hops).addcmul_(diffuse[:, cars:, None, None], torch.view_as_real(scatter.hops))
    return _as_links(direct, hops)


def estimate_channels(true: Links, gain: Links, error: Scatter, csi_error: float) -> Links:
    """What the controller knows (eqs. 15-16).

    The error is relative to each link's RMS amplitude. The paper's absolute 0.02 would be thousands of times the
    channel.
    """
    errors = _as_links(error.direct, error.hops)
    return Links(
        direct=true.direct + csi_error * gain.direct.sqrt() * errors.direct,
        feeder=true.feeder + csi_error * gain.feeder.sqrt()[..., None] * errors.feeder,
        air=true.air + csi_error * gain.air.sqrt()[..., None] * errors.air,
    )
