"""The input of the slot model."""

from functools import cached_property

from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.channel.fading import Links


@tensor_record
class Unseen:
    """What the channels leave out of the cars that are known only by their position. It is 0 for the others."""

    steady: Tensor
    """[episodes, cars, antennas]: the direct line of sight, known up to one phase."""
    direct_gain: Tensor
    """[episodes, cars]: the mean power gain of the direct link's scatter."""
    air_gain: Tensor
    """[episodes, cars]: the share of the power at the surface that its scatter passes on."""


@tensor_record
class SlotState:
    """All that an action's result depends on, with true or with estimated channels. An empty seat's channels are 0.

    `direct` and `cascaded` are those of one antenna. An array counts as one whose beam is on the surface.
    """

    direct: Tensor
    """[episodes, cars]."""
    cascaded: Tensor
    """[episodes, cars, elements]."""
    reflect_side: Tensor
    active: Tensor
    queue: Tensor
    """[episodes, users], at the slot's start."""
    unseen_gain: Tensor | None = None
    """The mean power gain of what those leave out, for cars known only by their position."""
    queue_by_age: Tensor | None = None
    """[episodes, users, ages], if there is a deadline."""
    links: Links | None = None
    """The channels from each antenna, where rates need the whole matrix."""
    unseen: Unseen | None = None
    """What `links` leave out."""

    @cached_property
    def active_users(self) -> Tensor:
        return self.active[..., : self.queue.shape[-1]]

    def gain_with(self, reflected: Tensor) -> Tensor:
        """|h_d + reflected|^2 for each car (eq. 24). Shapes: [..., sides, cars] -> the same."""
        gain = squared_magnitude(self.direct.unsqueeze(-2) + reflected)
        return gain if self.unseen_gain is None else gain + self.unseen_gain.unsqueeze(-2)

    @property
    def direct_gain(self) -> Tensor:
        return self.gain_with(self.direct.new_zeros(())).squeeze(-2)

    @property
    def array_gain(self) -> Tensor:
        """The most that a beam can send each car directly."""
        if self.links is None:
            return self.direct_gain
        gain = squared_magnitude(self.links.direct).sum(dim=-1)
        if self.unseen is None:
            return gain
        return gain + squared_magnitude(self.unseen.steady).sum(dim=-1) + self.unseen.direct_gain

    # What an optimiser's steps would otherwise find again and again, from `links`.

    @cached_property
    def cascaded_by_antenna(self) -> Tensor:
        """[episodes, cars x antennas, elements]."""
        assert self.links is not None
        return (self.links.air.conj_physical().unsqueeze(-2) * self.links.feeder.mT.contiguous().unsqueeze(-3)).flatten(
            -3, -2
        )

    @cached_property
    def feeder_gram(self) -> Tensor:
        assert self.links is not None
        return self.links.feeder.mH @ self.links.feeder

    @cached_property
    def feeder_gain(self) -> Tensor:
        """The most that beams can send the mean element."""
        assert self.links is not None
        return squared_magnitude(self.links.feeder).sum(dim=-1).mean(dim=-1)

    @cached_property
    def air_gains(self) -> Tensor:
        assert self.links is not None
        return squared_magnitude(self.links.air)
