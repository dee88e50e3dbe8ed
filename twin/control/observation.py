"""What a controller sees."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import leading, map_tensors, squared_magnitude, tensor_record
from twin.channel.fading import Links, by_antenna
from twin.radio.link import cascade
from twin.radio.precoder import feed_beam
from twin.radio.state import SlotState, Unseen
from twin.radio.surface import nominal_gain
from twin.settings import TwinSettings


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
    unseen: Unseen | None = None
    """The same as `unseen_gain`, in the parts that a precoder can tell apart."""
    feed: Tensor | None = None
    """[episodes, antennas], where rates need the whole matrix: the beam under which `state` shows the BS."""
    feed_gain: Tensor | None = None
    """[episodes]: an active surface's power gain under that beam."""
    frame: int = 0
    """Within the slot."""
    velocity_mps: Tensor | None = None
    """[episodes, cars, 2], under Doppler."""
    correlation: Links | None = None
    """Under late CSI, for each link: the complex factor that best predicts its channel from `channels`."""

    @cached_property
    def predicted(self) -> Links:
        """The best guess at the present channels."""
        if self.correlation is None:
            return self.channels
        return map_tensors(
            lambda late, factor: late * leading(factor, late),
            self.channels,
            self.correlation,
        )

    @cached_property
    def state(self) -> SlotState:
        """The input of the slot model."""
        channels, links = self.predicted, None
        if self.feed is not None:
            links, feed = by_antenna(channels), self.feed.unsqueeze(-1)
            feeder = links.feeder @ (feed if self.feed_gain is None else feed * self.feed_gain.sqrt()[:, None, None])
            channels = Links((links.direct @ feed).squeeze(-1), feeder.squeeze(-1), links.air)
        return SlotState(
            channels.direct,
            cascade(channels),
            self.reflect_side,
            self.active,
            self.queue,
            self.unseen_gain,
            self.queue_by_age,
            links,
            None if links is None else self.unseen,
        )

    def with_feed(self, settings: TwinSettings) -> "Observation":
        """Ready for the whole matrix."""
        links, scale = by_antenna(self.predicted), settings.radio.power_over_noise**0.5
        feed, gain = torch.ones_like(links.feeder[:, 0]), None
        if settings.radio.has_array:
            direct = links.direct if self.unseen is None else links.direct + self.unseen.steady
            feed = feed_beam(direct * scale, links.feeder * scale, settings.vehicles.users)
        if settings.surface.is_active:
            gain = nominal_gain(squared_magnitude(links.feeder @ feed.unsqueeze(-1)).mean(dim=(-2, -1)), settings)
        if self.unseen is None:
            return replace(self, feed=feed, feed_gain=gain)
        steady, fed = (
            squared_magnitude(rows @ feed.unsqueeze(-1))[..., 0] for rows in (self.unseen.steady, links.feeder)
        )
        fed = fed.sum(dim=-1, keepdim=True) * (1 if gain is None else gain.unsqueeze(-1))
        return replace(
            self, feed=feed, feed_gain=gain, unseen_gain=steady + self.unseen.direct_gain + self.unseen.air_gain * fed
        )

    @property
    def next_vehicle_xyz_m(self) -> Tensor:
        """Where the cars will be in the next slot, if they go on as they have."""
        move_m = self.vehicle_xyz_m - self.last_vehicle_xyz_m
        return torch.addcmul(self.vehicle_xyz_m, move_m, (self.active & self.was_active).unsqueeze(-1))
