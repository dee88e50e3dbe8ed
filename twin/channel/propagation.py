"""What a channel law is, the paper's law (eq. 9), and the losses that apply on top of any law."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from startwin_core.tensors import constant, tensor_record
from sumo_networks.site import Site
from twin.settings import TwinSettings
from twin.settings.radio import SPEED_OF_LIGHT_MPS

DIRECT, FEEDER, AIR = 0, 1, 2


@tensor_record
class Rays:
    """Links of every kind along one axis: [episodes, links], and a further 3 for places and directions."""

    kind: Tensor
    """[links]: 0 from the BS to a car, 1 from the surface to the BS, 2 from the surface to a car."""
    start_xyz_m: Tensor
    end_xyz_m: Tensor
    distance_m: Tensor
    """At least the reference distance of 1 m."""
    direction: Tensor
    blocked: Tensor


@tensor_record
class Propagation:
    """A law's answer for each ray. Numbers and tensors broadcast."""

    loss_db: Tensor
    """Median path loss between isotropic antennas."""
    rician: Tensor | float = 0.0
    """Linear Rician factor."""
    shadowing_db: Tensor | float | None = None
    """Standard deviation of the log-normal shadowing, if there is any."""
    decorrelation_m: Tensor | float = 10.0
    """The move of either end after which the shadowing keeps a correlation of 1/e."""


ChannelLaw = Callable[[Rays, TwinSettings], Propagation]


class SiteLaw(ABC):
    """A law that reads what a site keeps for the surface's place or altitude."""

    stand_in: ChannelLaw
    """The law by which a roof is chosen, before that place is known."""

    @abstractmethod
    def on(self, site: Site, settings: TwinSettings, surface_xyz_m: Tensor) -> tuple[ChannelLaw, list[str]]:
        """The law, and the checksums of what it reads."""


def paper_law(rays: Rays, settings: TwinSettings) -> Propagation:
    """rho_0 d^-alpha (eq. 9), with an exponent and a Rician factor for each kind of link, clear or blocked."""
    channel = settings.channel
    rows = tuple(
        (law.extra_loss_db - channel.reference_gain_db, 10 * law.exponent / math.log(10), float(law.rician))
        for link in (channel.direct, channel.feeder, channel.air)
        for law in (link.clear, link.blocked)
    )
    row = torch.add(rays.blocked, rays.kind, alpha=2)
    at_1_m_db, slope, rician = torch.embedding(constant(rows, row.device), row).unbind(dim=-1)
    return Propagation(torch.addcmul(at_1_m_db, slope, rays.distance_m.log()), rician)


def free_space_loss_db(distance_m: Tensor, carrier_ghz: float) -> Tensor:
    return 20 * torch.log10(distance_m * (4e9 * math.pi * carrier_ghz / SPEED_OF_LIGHT_MPS))


def element_gain(cosine: Tensor) -> Tensor:
    """One hop's gain over an isotropic antenna, for an element of area (lambda/2)^2 at this cosine to the normal."""
    return math.pi * cosine.abs()


def gain_of(loss_db: Tensor) -> Tensor:
    return (loss_db * (-math.log(10) / 10)).exp()
