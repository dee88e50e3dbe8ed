"""Fading in time, within one slot: Clarke's model as a sum of waves, and a line of sight that turns with its length.

Each wave has a Gaussian amplitude, so a channel is exactly Rician at any time. Their angles of arrival are an even
lattice, shifted at random for each link and slot. So the mean correlation is exactly J0(2 pi v t / lambda) at every lag
and speed, and the product of two such terms where both ends move.
"""

import math

import torch
from torch import Tensor

from startwin_core.tensors import length, map_tensors, phasor, tensor_record
from twin.channel.fading import Links, Paths, Scatter, by_antenna, rician_amplitudes
from twin.settings import TwinSettings

WAVES, LATTICE_STEP = 12, 5
"""More waves bring one slot's own statistics closer to the mean, and cost time. The step spreads the UAV's angles."""


@tensor_record
class Waves:
    """A slot's draws."""

    amplitudes: Links
    """CN(0, 1): [episodes, links of that kind, waves, each link's coefficients]."""
    shifts: Tensor
    """[episodes, links, 2], uniform in [0, 1): of the angles at the car and at the UAV."""

    @classmethod
    def of(cls, draws: list[Scatter], shifts: Tensor) -> "Waves":
        return cls(map_tensors(lambda *each: torch.stack(each, dim=2), *(_by_link(one.links) for one in draws)), shifts)


def _by_link(channels: Links) -> Links:
    """[episodes, links of that kind, coefficients]."""
    channels = by_antenna(channels)
    return Links(channels.direct, channels.feeder.flatten(1).unsqueeze(1), channels.air)


def _ends_mps(paths: Paths, car_mps: Tensor, uav_mps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each link: its car's speed, its UAV's speed, and how fast it grows longer. Only the UAV may climb."""
    axes = uav_mps.shape[-1]
    uav_mps, car_mps = uav_mps.unsqueeze(1), torch.constant_pad_nd(car_mps, (0, axes - 2))
    of_car = torch.cat([car_mps, torch.zeros_like(uav_mps), car_mps], dim=1)
    of_uav = torch.cat([torch.zeros_like(car_mps), uav_mps.expand(-1, 1 + paths.cars, -1)], dim=1)
    return length(of_car), length(of_uav), ((of_car - of_uav) * paths.rays.direction[..., :axes]).sum(dim=-1)


class MovingChannels:
    """One slot's channels, at any time from its start. `steady` holds the lines of sight at that start."""

    def __init__(self, paths: Paths, gain: Tensor, steady: Links, waves: Waves, settings: TwinSettings) -> None:
        self._paths, self._waves, self._steady = paths, waves, steady
        self._diffuse = rician_amplitudes(gain, paths.propagation.rician)[1].unsqueeze(-1) / math.sqrt(WAVES)
        self._radians_a_metre = 2 * math.pi / settings.radio.wavelength_m
        lattice = torch.arange(WAVES, device=gain.device) / WAVES
        turns = torch.stack([lattice, LATTICE_STEP * lattice]) + waves.shifts.unsqueeze(-1)
        self._at_car, self._at_uav = (math.pi * turns.frac()).cos().unbind(dim=-2)

    def at(self, times_s: Tensor, car_mps: Tensor, uav_mps: Tensor) -> list[Links]:
        """Shapes: [times], [episodes, cars, 2] and [episodes, 2] -> the channels at each time."""
        cars, steady = self._paths.cars, self._steady
        car_speed, uav_speed, growth = (each.unsqueeze(-1) for each in _ends_mps(self._paths, car_mps, uav_mps))
        radians = times_s * self._radians_a_metre
        shifts_mps = car_speed * self._at_car + uav_speed * self._at_uav
        weights = phasor(shifts_mps.unsqueeze(-2) * radians.unsqueeze(-1)) * self._diffuse.unsqueeze(-1)
        turns = phasor(-growth * radians).unsqueeze(-1)
        turns[:, 1 + cars :].conj_physical_()  # The air link is conjugated in the cascade.
        kinds = zip(
            weights.split([cars, 1, cars], dim=1),
            vars(self._waves.amplitudes).values(),
            turns.split([cars, 1, cars], dim=1),
            vars(_by_link(steady)).values(),
            strict=True,
        )
        found = Links(*((weight @ drawn).addcmul_(turn, line.unsqueeze(2)) for weight, drawn, turn, line in kinds))
        return [
            map_tensors(lambda each, like, time=time: each[:, :, time].reshape(like.shape), found, steady)
            for time in range(len(times_s))
        ]


def correlation(paths: Paths, car_mps: Tensor, uav_mps: Tensor, lag_s: float, settings: TwinSettings) -> Tensor:
    """Of each link's channel with that of `lag_s` earlier, complex: [episodes, links]."""
    radians = 2 * math.pi * lag_s / settings.radio.wavelength_m
    car_speed, uav_speed, growth = _ends_mps(paths, car_mps, uav_mps)
    growth[:, 1 + paths.cars :] *= -1
    steady, diffuse = (each.square() for each in rician_amplitudes(torch.ones_like(growth), paths.propagation.rician))
    scatter = torch.special.bessel_j0(car_speed * radians) * torch.special.bessel_j0(uav_speed * radians)
    return steady * phasor(-growth * radians) + diffuse * scatter
