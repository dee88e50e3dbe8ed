"""The STAR-RIS: its two sides, modes and coefficients (eqs. 6-8 and 17-21).

An axis of sides holds reflection first, then transmission.
"""

import math

import torch
from torch import Tensor

from startwin_core.tensors import constant, phasor
from twin.channel.fading import Paths, panel_normal
from twin.settings import SurfaceSettings


def on_reflect_side(paths: Paths, surface: SurfaceSettings) -> Tensor:
    """Whether each car is on the BS's side of the panel's plane, for one place of the surface: [episodes, cars]."""
    ahead = paths.rays.direction[:, paths.cars :] @ panel_normal(surface.yaw_deg, paths.gain.device) > 0
    return ahead[:, 1:] == ahead[:, :1]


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
    """Each side's amplitudes (eqs. 6 and 21). Shapes: [...] -> [..., sides, elements], or 1 where all are alike.

    Energy splitting gives sqrt(eta beta). Eqs. 19-20 drop that, which would let the surface radiate more than it
    receives. Under time switching, each side's amplitude holds only during its part of the slot.
    """
    kept = constant(((surface.reflect_efficiency**0.5,), (surface.transmit_efficiency**0.5,)), beta.device)
    if surface.mode == "reflect-only":
        beta = torch.ones_like(beta)
    shares = torch.stack([beta, 1 - beta], dim=-1).unsqueeze(-1)
    if surface.mode == "time-switching":
        return kept.expand_as(shares)
    if surface.mode == "mode-switching":  # A beam's amplitude grows with its elements, hence this gradient.
        reflects = torch.arange(surface.elements, device=beta.device) + 0.5 < surface.elements * beta[..., None]
        return kept * (torch.stack([reflects, ~reflects], dim=-2) + (shares - shares.detach()))
    return kept * shares * shares.clamp(min=1e-20).rsqrt()  # A square root whose gradient is finite at 0.


def coefficients(beta: Tensor, phases: Tensor, surface: SurfaceSettings) -> Tensor:
    """The diagonals of Theta_r and Theta_t (eqs. 7-8). Shapes: [...] and [..., sides, elements] -> the latter."""
    if surface.coupled_phases and surface.mode == "energy-splitting":  # Otherwise an element serves one side at a time.
        phases = couple(beta, phases, surface.phase_bits)
    else:
        phases = quantise(phases, surface.phase_bits)
    return side_amplitudes(beta, surface) * phasor(phases)
