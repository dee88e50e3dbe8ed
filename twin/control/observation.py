"""What a controller sees, and what is kept from it."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.channel.fading import Links, Paths, draw_channels, rician_amplitudes
from twin.radio.link import cascade
from twin.radio.slot import SlotState
from twin.settings import TwinSettings

MEAN_SIDE_SHARE = 0.5


@tensor_record
class Observation:
    """Eq. 44, with what makes it Markov: direct channels, blockage, time and energy.

    Every tensor starts with an axis of episodes. An empty seat is inactive, at the origin, with zero channels.
    """

    slot: int
    uav_xyz_m: Tensor
    vehicle_xyz_m: Tensor
    last_vehicle_xyz_m: Tensor
    """A slot ago; zero for a seat that was empty."""
    active: Tensor
    was_active: Tensor
    reflect_side: Tensor
    blocked: Links
    channels: Links
    """Estimates, never the true channels."""
    queue: Tensor
    energy_used_j: Tensor
    last_beta: Tensor
    last_power_w: Tensor
    unseen_gain: Tensor | None = None
    """The mean power gain that the channels leave out, for cars known only by their position."""

    @cached_property
    def state(self) -> SlotState:
        """The input of the slot model."""
        channels = self.channels
        return SlotState(
            channels.direct, cascade(channels), self.reflect_side, self.active, self.queue, self.unseen_gain
        )

    @property
    def next_vehicle_xyz_m(self) -> Tensor:
        """Where the cars will be in the next slot, if they go on as they have."""
        move_m = self.vehicle_xyz_m - self.last_vehicle_xyz_m
        return torch.addcmul(self.vehicle_xyz_m, move_m, (self.active & self.was_active).unsqueeze(-1))


def _users_only(values: Tensor, users: int, rest: Tensor | None = None) -> Tensor:
    return torch.cat([values[:, :users], (torch.zeros_like(values) if rest is None else rest)[:, users:]], dim=1)


def without_eavesdroppers(seen: Observation) -> Observation:
    """Their seats look empty."""
    users = seen.queue.shape[-1]
    of_cars = ("vehicle_xyz_m", "last_vehicle_xyz_m", "active", "was_active", "reflect_side")
    hidden: dict = {name: _users_only(getattr(seen, name), users) for name in of_cars}
    for name, links in (("blocked", seen.blocked), ("channels", seen.channels)):
        hidden[name] = Links(_users_only(links.direct, users), links.feeder, _users_only(links.air, users))
    return replace(seen, **hidden)


def with_eavesdroppers_by_position(
    seen: Observation, paths: Paths, gain: Tensor, settings: TwinSettings
) -> Observation:
    """Their channels are what the map says: the surface's line of sight to them, and a mean power for all else.

    No position is exact to a wavelength, so the direct link's phase is unknown. `gain` is without shadowing.
    """
    users, known = settings.vehicles.users, seen.channels
    steady = draw_channels(paths, gain, None, settings).air
    diffuse = paths.by_kind(rician_amplitudes(gain, paths.propagation.rician)[1]).air
    scattered = MEAN_SIDE_SHARE * diffuse.square() * squared_magnitude(known.feeder).sum(dim=-1, keepdim=True)
    return replace(
        seen,
        channels=Links(_users_only(known.direct, users), known.feeder, _users_only(known.air, users, steady)),
        unseen_gain=_users_only(torch.zeros_like(scattered), users, paths.by_kind(gain).direct + scattered),
    )
