"""The reward and its terms (eqs. 35 and 46-48)."""

from collections.abc import Callable

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.radio.rates import secrecy_rate_bps
from twin.service.queues import delay_slots
from twin.settings import TwinSettings

Indicator = Callable[[Tensor, float], Tensor]


@tensor_record
class Scores:
    """What a reward is made of: [..., users] each, but for the energy. Leading axes vary, and broadcast."""

    active: Tensor
    rate_bps: Tensor
    secrecy_mbps: Tensor
    delay_slots: Tensor
    served: Tensor
    """1 where the rate reaches R_min."""
    outage: Tensor
    """1 where the secrecy rate is under R_th."""
    energy_j: Tensor | float
    """[...]: of the UAV's move."""

    def mean(self, values: Tensor) -> Tensor:
        """Over the active users, whatever an empty seat holds: [..., users] -> [...]."""
        return torch.where(self.active, values, 0).sum(dim=-1) / self.active.sum(dim=-1).clamp(min=1)


Reward = Callable[[Scores, TwinSettings], Tensor]


def reaches(value: Tensor, threshold: float) -> Tensor:
    return (value >= threshold).to(value.dtype)


def score(
    rate_bps: Tensor,
    leak_bps: Tensor,
    queue: Tensor,
    active: Tensor,
    energy_j: Tensor | float,
    settings: TwinSettings,
    indicator: Indicator = reaches,
) -> Scores:
    """A learner may smooth the `indicator`."""
    needs = settings.service
    return Scores(
        active=active,
        rate_bps=rate_bps,
        secrecy_mbps=secrecy_rate_bps(rate_bps, leak_bps) / 1e6,
        delay_slots=delay_slots(queue, needs),
        served=indicator(rate_bps, needs.min_rate_mbps * 1e6),
        outage=1 - indicator(rate_bps - leak_bps, needs.min_secrecy_mbps * 1e6),
        energy_j=energy_j,
    )


def user_rewards(scores: Scores, settings: TwinSettings) -> Tensor:
    """Each user's part of eq. 46: [..., users]."""
    weights = settings.reward
    gains = (weights.secrecy * scores.secrecy_mbps).add(scores.served, alpha=weights.service)
    return gains.sub(scores.delay_slots, alpha=weights.delay).sub(scores.outage, alpha=weights.outage)


def paper_reward(scores: Scores, settings: TwinSettings) -> Tensor:
    """Eq. 46, with the share of users in secrecy outage as its Phi."""
    return scores.mean(user_rewards(scores, settings)) - settings.reward.energy * scores.energy_j
