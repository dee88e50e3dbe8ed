"""The STAR-RIS: its two sides, its coefficients and its gain (eqs. 6-8 and 17-21).

An axis of sides holds reflection first, then transmission.
"""

import math

import torch
from torch import Tensor

from startwin_core.tensors import constant, phasor
from twin.channel.fading import Paths, heading
from twin.settings import TwinSettings
from twin.settings.platform import SurfaceSettings


def on_reflect_side(paths: Paths, surface: SurfaceSettings) -> Tensor:
    """Whether each car is on the BS's side of the panel's plane: [episodes, places, cars]."""
    ahead = paths.by_place(paths.at_panel @ heading(surface.yaw_deg, paths.gain.device) > 0)
    return ahead.air == ahead.feeder.unsqueeze(-1)


def quantise(phase: Tensor, bits: int) -> Tensor:
    """The nearest of 2^bits phases, around the circle (eqs. 17-18). Gradients pass as if nothing were rounded."""
    if bits == 0:
        return phase
    step = 2 * math.pi / 2**bits
    return (phase.detach() / step).round() % 2**bits * step + (phase - phase.detach())


def couple(beta: Tensor, phases: Tensor, bits: int) -> Tensor:
    """The nearest phases that differ by +-pi/2 in each element. The side with less of the power gives way more.

    Shapes: [...] and [..., sides, elements] -> the latter.
    """
    reflected, transmitted = phases.unbind(dim=-2)
    apart = (transmitted - reflected + math.pi) % (2 * math.pi) - math.pi
    quarter = torch.where(apart >= 0, math.pi / 2, -math.pi / 2)
    reflected = quantise(reflected + (1 - beta[..., None]) * (apart - quarter), bits)
    return torch.stack([reflected, reflected + quarter], dim=-2)


def side_amplitudes(beta: Tensor, surface: SurfaceSettings) -> Tensor:
    """The mode's amplitudes, less the hardware's loss (eq. 21): [...] -> [..., sides, elements], or 1 for the last."""
    amplitudes, efficiencies = surface.protocol.amplitudes(beta, surface.elements), surface.efficiencies
    if efficiencies == (1, 1):
        return amplitudes
    return amplitudes * constant(tuple((kept**0.5,) for kept in efficiencies), beta.device)


def applied_phases(beta: Tensor, phases: Tensor, surface: SurfaceSettings) -> Tensor:
    """The nearest that the hardware can set. Shapes: [...] and [..., sides, elements] -> the latter."""
    if surface.coupled_phases and surface.protocol.splits_elements:
        return couple(beta, phases, surface.phase_bits)
    return quantise(phases, surface.phase_bits)


def coefficients(beta: Tensor, phases: Tensor, surface: SurfaceSettings) -> Tensor:
    """The diagonals of Theta_r and Theta_t (eqs. 7-8). Shapes: [...] and [..., sides, elements] -> the latter."""
    return side_amplitudes(beta, surface) * phasor(applied_phases(beta, phases, surface))


def power_gain(incident: Tensor, settings: TwinSettings) -> Tensor:
    """An active surface's: the largest that its amplifiers and their power allow.

    `incident` is what the panel would radiate at a gain of 1, its own noise included, over the noise's power.
    """
    surface = settings.surface
    budget = 10 ** ((surface.power_dbm - settings.radio.noise_dbm) / 10)
    return budget / incident.clamp(min=budget * 10 ** (-surface.gain_db / 10))


def nominal_gain(feeder_gain: Tensor, settings: TwinSettings) -> Tensor:
    """That of a lossless panel which gets all of P_max, with this mean power gain to each element."""
    return power_gain(settings.surface.elements * (feeder_gain * settings.radio.power_over_noise + 1), settings)
