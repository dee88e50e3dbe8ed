"""Each episode's metrics (eqs. 40 and 77-80), and their means with confidence intervals."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit

from twin.environment import Step
from twin.queues import delay_slots
from twin.settings import TwinSettings

Metrics = dict[str, NDArray[np.float64]]
"""One value an episode for each metric. Those that average over users are NaN where no user was ever seated."""


class Tally:
    """Sums the steps of a batch of episodes."""

    def __init__(self, settings: TwinSettings) -> None:
        self._settings = settings
        self._sums = torch.zeros((), dtype=torch.float64)
        self.slots = 0

    def add(self, step: Step) -> None:
        settings, scores, active = self._settings, step.scores, step.truth.state.active_users
        prompt = delay_slots(step.truth.queue, settings.service) <= settings.limits.delay_slots
        satisfied = active & prompt & (step.service.rate_bps >= settings.service.min_rate_mbps * 1e6)
        users = active.sum(dim=-1)
        by_user = [scores.secrecy_mbps * users, scores.delay_slots * users, scores.outage * users, satisfied.sum(-1)]
        totals = [users, step.truth.active.sum(dim=-1), scores.energy_j, step.dropped, step.reward]
        self._sums = self._sums + torch.stack(by_user + totals).double()
        self.slots += 1

    def metrics(self) -> Metrics:
        secrecy, delay, outage, satisfied, users, seats, energy, dropped, reward = self._sums.numpy(force=True)
        users = np.where(users > 0, users, np.nan)
        return {
            "secrecy_mbps": secrecy / users,
            "delay_slots": delay / users,
            "sop": outage / users,
            "ssr": satisfied / users,
            "energy_j": energy,
            "dropped_packets": dropped,
            "reward": reward / self.slots,
            "active_share": seats / (self.slots * self._settings.vehicles.seats),
        }


def join(batches: list[Metrics]) -> Metrics:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@dataclass(frozen=True)
class Estimate:
    mean: float | None
    """None if there were no values."""
    ci95: float | None
    """Half-width of Student's 95% interval; None for a single value."""


def estimate(values: NDArray[np.float64]) -> Estimate:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else None, None)
    half_width = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(float(values.mean()), float(half_width))
