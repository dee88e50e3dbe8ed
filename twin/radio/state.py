"""The input of the slot model."""

from functools import cached_property

from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record


@tensor_record
class SlotState:
    """All that an action's result depends on, with true or with estimated channels. An empty seat's channels are 0."""

    direct: Tensor
    """[episodes, cars]."""
    cascaded: Tensor
    """[episodes, cars, elements]."""
    reflect_side: Tensor
    active: Tensor
    queue: Tensor
    """[episodes, users], at the slot's start."""
    unseen_gain: Tensor | None = None
    """The mean power gain of what the channels leave out, for cars known only by their position."""
    queue_by_age: Tensor | None = None
    """[episodes, users, ages], if there is a deadline."""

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
