"""The STAR-RIS: its two sides and their coefficients (eqs. 6-8 and 17-21).

An axis of sides holds reflection first, then transmission.
"""

import math

import torch
from torch import Tensor

from twin.channel import phasor
from twin.settings import SurfaceSettings


def on_reflect_side(bs_xyz_m: Tensor, uav_xyz_m: Tensor, car_xyz_m: Tensor) -> Tensor:
    """Whether each car is on the BS's side of the panel's plane.

    Shapes: [3], [..., 3] and [..., cars, 3] -> [..., cars].
    """
    panel_x_m = uav_xyz_m[..., :1]
    return (car_xyz_m[..., 0] > panel_x_m) == (bs_xyz_m[0] > panel_x_m)


def quantise(phase: Tensor, bits: int) -> Tensor:
    """The nearest of 2^bits phases, around the circle (eqs. 17-18). Gradients pass as if nothing were rounded."""
    if bits == 0:
        return phase
    step = 2 * math.pi / 2**bits
    return (phase.detach() / step).round() % 2**bits * step + (phase - phase.detach())


def side_amplitudes(beta: Tensor, surface: SurfaceSettings) -> Tensor:
    """sqrt(eta beta) for each side (eqs. 6 and 21). Shapes: [...] -> [..., sides].

    Eqs. 19-20 drop the amplitude, which would let the surface radiate more than it receives.
    """
    shares = torch.stack([beta * surface.reflect_efficiency, (1 - beta) * surface.transmit_efficiency], dim=-1)
    return shares.clamp(min=1e-30).sqrt() * (shares > 0)  # The clamp keeps the gradient finite at 0.


def coefficients(beta: Tensor, phases: Tensor, surface: SurfaceSettings) -> Tensor:
    """The diagonals of Theta_r and Theta_t (eqs. 7-8). Shapes: [...] and [..., sides, elements] -> the latter."""
    return side_amplitudes(beta, surface)[..., None] * phasor(quantise(phases, surface.phase_bits))
