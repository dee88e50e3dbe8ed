"""Path loss, fading and channel estimates (eqs. 9-16)."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from twin.settings import LinkLaw, LinkSettings, TwinSettings


@dataclass(frozen=True)
class Links:
    """One tensor for each kind of link, over leading axes of episodes. Cars are users first, then eavesdroppers."""

    direct: Tensor
    """BS to car: [..., cars]."""
    feeder: Tensor
    """BS to surface: [...], or [..., elements] for channels."""
    air: Tensor
    """Surface to car: [..., cars], or [..., cars, elements] for channels."""


def path_gain(distance_m: Tensor, blocked: Tensor, link: LinkSettings, reference_gain_db: float) -> Tensor:
    """Mean power gain, rho_0 d^-alpha (eq. 9). Nothing is closer than the reference distance of 1 m."""
    log_distance = distance_m.clamp(min=1).log()

    def log_gain(law: LinkLaw) -> Tensor:
        return (reference_gain_db - law.extra_loss_db) * math.log(10) / 10 - law.exponent * log_distance

    return torch.where(blocked, log_gain(link.blocked), log_gain(link.clear)).exp()


def mean_gains(bs_xyz_m: Tensor, uav_xyz_m: Tensor, car_xyz_m: Tensor, blocked: Links, settings: TwinSettings) -> Links:
    """The path gain of every link. Shapes: [3], [..., 3] and [..., cars, 3]."""
    channel, gain_db = settings.channel, settings.channel.reference_gain_db
    return Links(
        direct=path_gain((car_xyz_m - bs_xyz_m).norm(dim=-1), blocked.direct, channel.direct, gain_db),
        feeder=path_gain((uav_xyz_m - bs_xyz_m).norm(dim=-1), blocked.feeder, channel.feeder, gain_db),
        air=path_gain((car_xyz_m - uav_xyz_m[..., None, :]).norm(dim=-1), blocked.air, channel.air, gain_db),
    )


def phasor(phase: Tensor) -> Tensor:
    """exp(j phase), several times faster than torch.polar on a CPU."""
    return torch.complex(phase.cos(), phase.sin())


@cache
def element_phase_slopes(elements: int, device: torch.device) -> Tensor:
    """pi (0, i, j) for each element of a vertical half-wavelength panel that faces +x: [3, elements], j fastest."""
    rows = max(count for count in range(1, math.isqrt(elements) + 1) if elements % count == 0)
    index = torch.arange(elements, device=device)
    return math.pi * torch.stack([0 * index, index // rows, index % rows])


def steering_phase(from_panel_m: Tensor, elements: int) -> Tensor:
    """pi u . (0, i, j), with u the unit vector along `from_panel_m`. Shapes: [..., 3] -> [..., elements]."""
    return torch.nn.functional.normalize(from_panel_m, dim=-1) @ element_phase_slopes(elements, from_panel_m.device)


def rician(gain: Tensor, blocked: Tensor, link: LinkSettings, los_phase: Tensor, scatter: Tensor) -> Tensor:
    """A complex amplitude of mean power `gain` (eq. 9), where `scatter` is CN(0, 1). All arguments broadcast."""
    factor = torch.where(blocked, link.blocked.rician, link.clear.rician)
    diffuse = (gain / (1 + factor)).sqrt()
    steady = diffuse * factor.sqrt()
    return torch.complex(
        torch.addcmul(diffuse * scatter.real, steady, los_phase.cos()),
        torch.addcmul(diffuse * scatter.imag, steady, los_phase.sin()),
    )


def draw_channels(
    bs_xyz_m: Tensor,
    uav_xyz_m: Tensor,
    car_xyz_m: Tensor,
    blocked: Links,
    gain: Links,
    scatter: Links,
    settings: TwinSettings,
) -> Links:
    """The true channels h_d, h_br and g (eqs. 10-14).

    The line-of-sight cascade conj(g) h_br has the phase pi (u_BS + u_car) . (0, i, j), and the direct link that of its
    length.
    """
    laws, elements = settings.channel, settings.surface.elements
    cycles = (car_xyz_m.double() - bs_xyz_m).norm(dim=-1) / settings.radio.wavelength_m
    direct_phase = (-2 * math.pi * cycles.frac()).to(car_xyz_m.dtype)
    feeder_phase = steering_phase(bs_xyz_m - uav_xyz_m, elements)
    air_phase = steering_phase(uav_xyz_m[..., None, :] - car_xyz_m, elements)
    return Links(
        direct=rician(gain.direct, blocked.direct, laws.direct, direct_phase, scatter.direct),
        feeder=rician(gain.feeder[..., None], blocked.feeder[..., None], laws.feeder, feeder_phase, scatter.feeder),
        air=rician(gain.air[..., None], blocked.air[..., None], laws.air, air_phase, scatter.air),
    )


def estimate_channels(true: Links, gain: Links, error: Links, csi_error: float) -> Links:
    """What the controller knows (eqs. 15-16), where `error` is CN(0, 1).

    The error is relative to each link's RMS amplitude. The paper's absolute 0.02 would be thousands of times the
    channel.
    """
    return Links(
        direct=true.direct + csi_error * gain.direct.sqrt() * error.direct,
        feeder=true.feeder + csi_error * gain.feeder.sqrt()[..., None] * error.feeder,
        air=true.air + csi_error * gain.air.sqrt()[..., None] * error.air,
    )
