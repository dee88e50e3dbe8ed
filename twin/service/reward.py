"""The reward and its terms (eqs. 35 and 46-48)."""

from collections.abc import Callable

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.radio.rates import secrecy_rate_bps
from twin.service.queues import delay_slots, secret_packets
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
    secret_packets: Tensor
    """Sent in this slot, unheard and within their deadline."""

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
    fates: tuple[Tensor, Tensor] | None = None,
) -> Scores:
    """A learner may smooth the `indicator`. `fates` are those of chosen rates."""
    needs, secrecy_bps = settings.service, secrecy_rate_bps(rate_bps, leak_bps)
    return Scores(
        active=active,
        rate_bps=rate_bps,
        secrecy_mbps=secrecy_bps / 1e6,
        delay_slots=delay_slots(queue, needs),
        served=indicator(rate_bps, needs.min_rate_mbps * 1e6),
        outage=1 - indicator(rate_bps - leak_bps, needs.min_secrecy_mbps * 1e6),
        energy_j=energy_j,
        secret_packets=secret_packets(queue, secrecy_bps, settings) if fates is None else fates[0],
    )


def user_rewards(scores: Scores, settings: TwinSettings) -> Tensor:
    """Each user's part of the reward: [..., users]."""
    weights = settings.reward
    terms = (
        (scores.secret_packets, weights.delivery / settings.service.arrival_rate),
        (scores.secrecy_mbps, weights.secrecy),
        (scores.served, weights.service),
        (scores.delay_slots, -weights.delay),
        (scores.outage, -weights.outage),
    )
    (values, weight), *others = [(values, weight) for values, weight in terms if weight] or terms[:1]
    total = weight * values
    for values, weight in others:
        total = total.add(values, alpha=weight)
    return total


def paper_reward(scores: Scores, settings: TwinSettings) -> Tensor:
    """Eq. 46, with the share of users in secrecy outage as its Phi, and a term for the packets delivered in secret."""
    return scores.mean(user_rewards(scores, settings)) - settings.reward.energy * scores.energy_j
