"""Precoders: from a few numbers for each car to a beam for each user, and to artificial noise.

A row is a car's channel from the antennas, in units in which the noise and P_max are both 1.
"""

from functools import cache

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.radio.inverse import regularised_inverse
from twin.settings import TwinSettings

EAVESDROPPER_LOAD = 30.0
"""The default. More deepens the nulls on weak eavesdroppers, and costs the users more of their gain."""
NOISE_CARE = 1e4
"""Artificial noise spares each user by this many times its load."""
MAX_NOISE_BEAMS = 32
"""Noise that is spread takes this many beams at most. They jam nearly as evenly as all, at a cost linear in N."""
FAINTEST = 1e-30


@tensor_record
class Streams:
    """What the BS is asked to send. `twin.control.action.Action` describes the parts."""

    power_w: Tensor
    loads: Tensor | None = None
    noise_w: Tensor | None = None
    precoder: Tensor | None = None
    margins_db: Tensor | None = None


@tensor_record
class Precoder:
    directions: Tensor
    """[..., antennas, users]: of unit length, or 0."""
    shares: Tensor
    """[..., users]: of P_max."""
    noise: Tensor
    """[..., antennas, beams]: in square roots of P_max."""

    @classmethod
    def of(cls, matrix: Tensor, users: int) -> "Precoder":
        shares = squared_magnitude(matrix[..., :users]).sum(dim=-2)
        return cls(unit_columns(matrix[..., :users]), shares, matrix[..., users:])

    @property
    def matrix(self) -> Tensor:
        """W, in square roots of P_max: [..., antennas, streams]."""
        return torch.cat([self.directions * self.shares.sqrt().unsqueeze(-2), self.noise], dim=-1)

    def powers_at(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Of each user's stream at full power, and of all the noise: [..., rows, users] and [..., rows]."""
        powers = squared_magnitude(rows @ self.directions)
        if not self.noise.shape[-1]:
            return powers, powers.new_zeros(())
        return powers, squared_magnitude(rows @ self.noise).sum(dim=-1)


def unit_columns(matrix: Tensor) -> Tensor:
    powers = squared_magnitude(matrix).sum(dim=-2, keepdim=True)
    return matrix * ((powers > FAINTEST) * powers.where(powers > FAINTEST, 1).rsqrt())


def away_from(rows: Tensor, loads: Tensor | float, targets: Tensor) -> Tensor:
    """(I + H^H diag(q) H)^-1 T: what is left of these beams, [..., antennas, beams], once they spare the rows."""
    precise, beams = rows.to(torch.complex128), targets.to(torch.complex128)
    loads = loads * torch.ones_like(rows[..., 0].real)
    return (beams - regularised_inverse(precise, loads) @ (loads.unsqueeze(-1) * (precise @ beams))).to(rows.dtype)


def default_loads(power_w: Tensor, settings: TwinSettings) -> Tensor:
    """Each user's share of the power, as in regularised zero-forcing: [..., users] -> [..., cars]."""
    shares = power_w / settings.radio.power_w
    return torch.constant_pad_nd(shares, (0, settings.vehicles.eavesdroppers), EAVESDROPPER_LOAD)


def design(users: Tensor, eavesdroppers: Tensor, streams: Streams, settings: TwinSettings) -> Precoder:
    """Regularised zero-forcing on these rows. Each eavesdropper may have several, one seat after another, in turns."""
    radio, count = settings.radio, users.shape[-2]
    shares = (streams.power_w / radio.power_w).expand(users.shape[:-1])
    loads = default_loads(streams.power_w, settings) if streams.loads is None else streams.loads
    of_users, of_eavesdroppers = loads[..., :count], loads[..., count:]
    if radio.has_array:
        turns = eavesdroppers.shape[-2] // max(settings.vehicles.eavesdroppers, 1)
        loads = torch.cat([of_users * radio.access_scheme.interferes, *[of_eavesdroppers] * turns], dim=-1)
        directions = unit_columns(regularised_inverse(torch.cat([users, eavesdroppers], dim=-2), loads)[..., :count])
    else:
        directions = torch.ones_like(users.mT)
    if streams.noise_w is None:
        return Precoder(directions, shares, directions[..., :0])
    spared = of_users.where(of_users > 0, shares)  # A matched filter has no loads.
    amplitude = (streams.noise_w / radio.power_w + FAINTEST).sqrt()[..., None, None]
    return Precoder(directions, shares, amplitude * _noise_beams(users, spared, eavesdroppers, settings))


def _noise_beams(users: Tensor, loads: Tensor, eavesdroppers: Tensor, settings: TwinSettings) -> Tensor:
    """Of unit power, in the null space of the served users: at the eavesdroppers if their channels are known."""
    radio = settings.radio
    if not radio.has_array:
        return torch.ones_like(users[..., :1, :])
    if radio.knowledge.is_complete and settings.vehicles.eavesdroppers:
        targets = unit_columns(eavesdroppers[..., : settings.vehicles.eavesdroppers, :].mH)
    else:
        targets = _spread(radio.bs_antennas, users.device)
    beams = away_from(users, NOISE_CARE * loads, targets)
    return unit_columns(beams.flatten(-2).unsqueeze(-1)).reshape(beams.shape)


@cache
@torch.inference_mode(False)
def _spread(antennas: int, device: torch.device) -> Tensor:
    """Orthonormal beams that favour no bearing: [antennas, beams]."""
    shape = antennas, min(antennas, MAX_NOISE_BEAMS)
    drawn = torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(drawn).Q.to(device)


def feed_beam(direct: Tensor, feeder: Tensor, users: int) -> Tensor:
    """The unit beam that lights the surface best while it spares the eavesdroppers, by two power iterations.

    Shapes: [episodes, cars, antennas] and [episodes, elements, antennas] -> [episodes, antennas].
    """
    beam = feeder[:, :1].mH
    for _ in range(2):
        beam = feeder.mH @ (feeder @ unit_columns(beam))
        beam = away_from(direct[:, users:], EAVESDROPPER_LOAD, unit_columns(beam))
    return unit_columns(beam).squeeze(-1)
