"""The constraint multipliers (eqs. 52-56 and 61-63).

As printed, the violations are never negative, so the multipliers only grow. Here each follows the signed error of
whole episodes, through a bounded PID controller.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twin.metrics import Metrics
from twin.settings import TwinSettings
from twin.slot import Scores

PROPORTIONAL, INTEGRAL, DERIVATIVE = 10.0, 3.0, 5.0
SMOOTHING = 0.15
MARGIN = 0.2
"""Aim this many standard deviations of one episode under each limit: the mean of 200 then keeps it 99% of the time."""


def relative_costs(scores: Scores, settings: TwinSettings) -> Tensor:
    """A slot's delay, outage and energy as signed shares of their limits: [..., 3]."""
    limits = settings.limits
    shares = [
        scores.delay_slots / limits.delay_slots,
        scores.outage / limits.sop,
        scores.energy_j / settings.slot_energy_limit_j,
    ]
    return torch.stack(torch.broadcast_tensors(*shares), dim=-1) - 1


def relative_errors(metrics: Metrics, settings: TwinSettings) -> NDArray[np.float64]:
    """How far these episodes' delay, SOP and energy are above their aims, as shares of the limits."""
    seated = ~np.isnan(metrics["sop"])
    if not seated.any():
        return np.zeros(3)
    shares = np.stack([metrics[name][seated] / limit for name, limit in settings.episode_limits.items()])
    return shares.mean(axis=1) + MARGIN * shares.std(axis=1) - 1


class Multipliers:
    """psi_d, psi_s and psi_e, in reward for a whole limit's worth of cost."""

    def __init__(self, bound: float) -> None:
        self._bound = bound
        self._integral, self._smoothed = np.zeros(3), np.zeros(3)
        self.values = np.zeros(3)

    def update(self, errors: NDArray[np.float64]) -> None:
        errors = errors.clip(-0.2, 0.2)
        rise = SMOOTHING * (errors - self._smoothed)
        self._smoothed += rise
        self._integral = (self._integral + INTEGRAL * errors).clip(0, self._bound)
        pushed = self._integral + PROPORTIONAL * self._smoothed + DERIVATIVE * rise.clip(min=0)
        self.values = pushed.clip(0, self._bound)
