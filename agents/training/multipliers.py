"""The constraint multipliers (eqs. 52-56 and 61-63).

As printed, the violations are never negative, so the multipliers only grow. Here each follows the signed error of
whole episodes, through a bounded PID controller.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agents.training.stateful import Stateful
from startwin_core.tensors import constant
from twin.radio.slot import Service
from twin.service.metrics import Metrics
from twin.service.queues import leaked_packets
from twin.service.reward import Scores
from twin.settings import TwinSettings

PROPORTIONAL, INTEGRAL, DERIVATIVE = 10.0, 3.0, 5.0
SMOOTHING = 0.15
LIMITS = "delay_slots", "sop", "energy_j", "leaked_share"
SENSITIVITY = np.array([2, 1, 4, 0.4])
"""To their errors. A price moves the energy least, and its mean is the least noisy."""
SCALE = np.array([1, 1, 1, 0.15])
"""Of their multipliers. A whole limit's worth of leaks is few packets, so a small price is enough."""
MARGIN = 0.2
"""Aim this many standard deviations of one episode under each limit: the mean of 200 then keeps it 99% of the time."""


def unit_prices(multipliers: Tensor, settings: TwinSettings) -> tuple[Tensor, ...]:
    """What a frame of delay, a user's outage, a frame's joule and a user's leaked packet cost, in reward."""
    limits, frame_j = settings.limits, settings.slot_energy_limit_j / settings.episode.frames
    worths = limits.delay_slots, limits.sop, frame_j, limits.leaked_share * settings.service.arrival_rate
    return (multipliers / constant(worths, multipliers.device)).unbind()


def penalty(scores: Scores, leaked: Tensor | None, multipliers: Tensor, settings: TwinSettings) -> Tensor:
    """The multipliers times a frame's costs, as signed shares of their limits (eqs. 52-56)."""
    delay, outage, energy, leak = unit_prices(multipliers, settings)
    costs = delay * scores.delay_slots + outage * scores.outage
    return (
        scores.mean(costs if leaked is None else costs + leak * leaked) + energy * scores.energy_j - multipliers.sum()
    )


def limited_leaks(service: Service, scores: Scores, queue: Tensor, settings: TwinSettings) -> Tensor | None:
    """The packets that leak, if there is a limit on them."""
    if settings.limits.leaked_share == 1:
        return None
    return leaked_packets(queue, service.rate_bps, scores.secret_packets, settings, service.fates)


def relative_errors(metrics: Metrics, settings: TwinSettings) -> NDArray[np.float64]:
    """How far these episodes are above the aim of each of LIMITS, as a share of that limit."""
    errors = np.zeros(len(LIMITS))
    for name, limit in settings.episode_limits.items():
        shares = metrics[name][~np.isnan(metrics["sop"] + metrics[name])] / limit
        if len(shares):
            errors[LIMITS.index(name)] = shares.mean() + MARGIN * shares.std() - 1
    return errors


class Multipliers(Stateful):
    """psi_d, psi_s, psi_e and that of the leaks, in reward for a whole limit's worth of cost."""

    def __init__(self, bound: float) -> None:
        self._bound = bound
        self._integral, self._smoothed, self.values = np.zeros((3, len(LIMITS)))

    def update(self, errors: NDArray[np.float64]) -> None:
        errors = SCALE * (SENSITIVITY * errors).clip(-0.2, 0.2)
        rise = SMOOTHING * (errors - self._smoothed)
        self._smoothed += rise
        self._integral = (self._integral + INTEGRAL * errors).clip(0, self._bound)
        pushed = self._integral + PROPORTIONAL * self._smoothed + DERIVATIVE * rise.clip(min=0)
        self.values = pushed.clip(0, self._bound)
