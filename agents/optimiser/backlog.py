"""What a backlog leads to in later slots: the delay that it causes, and the packets of it that still get through."""

from collections.abc import Callable

import torch
from torch import Tensor

from startwin_core.tensors import constant, tensor_record
from twin.radio.state import SlotState
from twin.service.queues import delay_slots
from twin.settings import TwinSettings

FORECAST_TERMS, CHANCE_TERMS = 3, 2
FutureDelay = Callable[[Tensor], Tensor]
"""From the delay that each user's backlog holds, to the delay that it will cause over all later slots."""


def drift(state: SlotState, frames_left: int, weight: float, settings: TwinSettings) -> FutureDelay:
    """Lyapunov's drift: a backlog costs its delay in each slot that it lasts, and a long one is likely to last long."""
    least_slots = max(1, 1 / settings.queue_units) + weight * delay_slots(state.queue, settings.service)
    most_slots = min(frames_left, settings.deadline_slots or frames_left)
    return _Drift(least_slots, float(weight), most_slots)


@tensor_record
class _Drift:
    least_slots: Tensor
    weight: float
    most_slots: int

    def __call__(self, delay: Tensor) -> Tensor:
        return delay * self.least_slots.add(delay, alpha=self.weight).clamp(max=self.most_slots)


@tensor_record
class DelayForecast:
    """A learned `FutureDelay`. It grows with the backlog, at a rate that may fall or rise."""

    weights: Tensor
    """[..., users, FORECAST_TERMS], never negative."""
    units_a_frame: float
    """The terms are functions of the delay in units of `queue_units`."""

    @classmethod
    def of(cls, outputs: Tensor, not_done: Tensor, settings: TwinSettings) -> "DelayForecast":
        """From a network's outputs, [..., batch, users, FORECAST_TERMS]. Nothing waits after the last slot."""
        units = settings.queue_units
        scales = constant((3.0 / units, 4.0 / units**2, 0.2), outputs.device) * not_done[:, None, None]
        return cls(torch.nn.functional.softplus(3 * outputs) * scales, units)

    def __call__(self, delay: Tensor) -> Tensor:
        (linear, concave, convex), units = self.weights.unbind(dim=-1), self.units_a_frame
        in_units = delay if units == 1 else delay * units
        return (linear.addcmul(convex, delay.clamp(max=40 / units)) * delay).addcmul(concave, in_units.log1p())


def later_chances(ceiling: Tensor, pace: Tensor, not_done: Tensor, settings: TwinSettings) -> Tensor:
    """Prices by deadline: the chance that a packet of each age, if it is not sent now, is delivered later.

    It nears `ceiling` with the time that the packet has left, at `pace` for each unit of `queue_units`.
    Shapes: [..., batch, users] twice and [batch] -> [..., batch, users, ages].
    """
    ages, units = settings.deadline_slots, settings.queue_units
    time_left = constant(tuple((1 + age - ages) * units for age in range(ages)), ceiling.device)
    return (ceiling * -not_done[:, None]).unsqueeze(-1) * (pace.unsqueeze(-1) * time_left).expm1()


def learned_chances(outputs: Tensor, not_done: Tensor, settings: TwinSettings) -> Tensor:
    """`later_chances` from a network's outputs, [..., batch, users, CHANCE_TERMS]."""
    ceiling, pace = (3 * outputs).unbind(dim=-1)
    return later_chances(ceiling.sigmoid(), torch.nn.functional.softplus(pace + 1), not_done, settings)
