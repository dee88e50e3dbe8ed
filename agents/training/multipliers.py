"""The constraint multipliers (eqs. 52-56 and 61-63).

As printed, the violations are never negative, so the multipliers only grow. Here each follows the signed error of
whole episodes, through a bounded PID controller.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agents.training.stateful import Stateful
from startwin_core.tensors import constant
from twin.service.metrics import Metrics
from twin.service.reward import Scores
from twin.settings import TwinSettings

PROPORTIONAL, INTEGRAL, DERIVATIVE = 10.0, 3.0, 5.0
SMOOTHING = 0.15
SENSITIVITY = np.array([2, 1, 4])
"""To the errors of delay, SOP and energy. A price moves the energy least, and its mean is the least noisy."""
MARGIN = 0.2
"""Aim this many standard deviations of one episode under each limit: the mean of 200 then keeps it 99% of the time."""


def unit_prices(multipliers: Tensor, settings: TwinSettings) -> tuple[Tensor, ...]:
    """What a slot of delay, a user's outage and a joule cost, in reward."""
    limits = (settings.limits.delay_slots, settings.limits.sop, settings.slot_energy_limit_j)
    return (multipliers / constant(limits, multipliers.device)).unbind()


def penalty(scores: Scores, multipliers: Tensor, settings: TwinSettings) -> Tensor:
    """The multipliers times a slot's delay, outage and energy, as signed shares of their limits (eqs. 52-56)."""
    delay, outage, energy = unit_prices(multipliers, settings)
    return (
        scores.mean(delay * scores.delay_slots + outage * scores.outage) + energy * scores.energy_j - multipliers.sum()
    )


def relative_errors(metrics: Metrics, settings: TwinSettings) -> NDArray[np.float64]:
    """How far these episodes' delay, SOP and energy are above their aims, as shares of the limits."""
    seated = ~np.isnan(metrics["sop"])
    if not seated.any():
        return np.zeros(3)
    shares = np.stack([metrics[name][seated] / limit for name, limit in settings.episode_limits.items()])
    return shares.mean(axis=1) + MARGIN * shares.std(axis=1) - 1


class Multipliers(Stateful):
    """psi_d, psi_s and psi_e, in reward for a whole limit's worth of cost."""

    def __init__(self, bound: float) -> None:
        self._bound = bound
        self._integral, self._smoothed = np.zeros(3), np.zeros(3)
        self.values = np.zeros(3)

    def update(self, errors: NDArray[np.float64]) -> None:
        errors = (SENSITIVITY * errors).clip(-0.2, 0.2)
        rise = SMOOTHING * (errors - self._smoothed)
        self._smoothed += rise
        self._integral = (self._integral + INTEGRAL * errors).clip(0, self._bound)
        pushed = self._integral + PROPORTIONAL * self._smoothed + DERIVATIVE * rise.clip(min=0)
        self.values = pushed.clip(0, self._bound)
