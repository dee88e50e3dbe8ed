"""What a controller sees."""

from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.channel.fading import Links
from twin.radio.link import cascade
from twin.radio.state import SlotState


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
    queue_by_age: Tensor | None = None
    """[episodes, users, ages], if there is a deadline: last slot's arrivals first, and those about to expire last."""

    @cached_property
    def state(self) -> SlotState:
        """The input of the slot model."""
        channels = self.channels
        return SlotState(
            channels.direct,
            cascade(channels),
            self.reflect_side,
            self.active,
            self.queue,
            self.unseen_gain,
            self.queue_by_age,
        )

    @property
    def next_vehicle_xyz_m(self) -> Tensor:
        """Where the cars will be in the next slot, if they go on as they have."""
        move_m = self.vehicle_xyz_m - self.last_vehicle_xyz_m
        return torch.addcmul(self.vehicle_xyz_m, move_m, (self.active & self.was_active).unsqueeze(-1))
