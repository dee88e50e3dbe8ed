"""Drift plus penalty: what one slot is worth to an optimiser that knows only the estimated channels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from agents.features import goal_shares
from agents.multipliers import relative_costs
from twin.link import rate_at_share_bps
from twin.queues import backlog, delay_slots
from twin.settings import TwinSettings
from twin.slot import Indicator, SlotState, reaches, reward, user_scores

POWER_PRICES = torch.logspace(-1, 4, 26)
"""Candidates for what the whole power is worth, in reward."""
SAFETY = 1.0005
"""A goal's share is rounded up by this factor, and by more where the channels are only estimates."""


@dataclass(frozen=True)
class Objective:
    state: SlotState
    slots_left: int
    """After this one."""
    prices: Tensor
    """[3]: of delay, outage and energy, in the units of HC-SAC's multipliers."""
    drift_weight: float
    settings: TwinSettings

    def user_values(self, gain: Tensor, spy_gain: Tensor, share: Tensor, indicator: Indicator = reaches) -> Tensor:
        """Each user's part of the objective at its share of the power. All three are [..., users] and broadcast."""
        settings = self.settings
        rate, leak = (rate_at_share_bps(value, share, settings.radio) for value in (gain, spy_gain))
        left = backlog(self.state.queue, rate, settings.episode.slot_s, settings.service)
        # A backlog costs its delay in each slot that it lasts, and a long one is likely to last long.
        lasts = (1 + self.drift_weight * delay_slots(self.state.queue + left, settings.service)).clamp(
            max=self.slots_left
        )
        scores = user_scores(rate, leak, left * lasts, settings, indicator)
        return (
            reward(scores, settings.reward) - relative_costs(scores, settings) @ self.prices
        ) * self.state.active_users

    def best_shares(self, gain: Tensor, spy_gain: Tensor) -> tuple[Tensor, Tensor]:
        """The best split of the power for these gains, and its value. Shapes: [..., users] twice -> that, and [...].

        A user's rate is convex in its share. So every user but one leader gets nothing, or just enough to be served, to
        empty its queue or to be secure, and the leader gets the rest. Each price of power picks those levels.
        """
        goals = goal_shares(gain, spy_gain, self.state.queue, self.settings) * (
            SAFETY + 2 * self.settings.radio.csi_error
        )
        levels = torch.cat([torch.zeros_like(goals[:1]), torch.where((goals <= 1) & self.state.active_users, goals, 0)])
        values = self.user_values(gain, spy_gain, levels)
        prices = POWER_PRICES.to(gain.device).view(-1, *[1] * levels.dim())
        picks = (values - prices * levels).max(dim=1).indices
        shares, values = levels.gather(0, picks), values.gather(0, picks)
        rest = 1 - (shares.sum(dim=-1, keepdim=True) - shares)
        totals = values.sum(dim=-1, keepdim=True) - values + self.user_values(gain, spy_gain, rest.clamp(0, 1))
        totals, price = totals.masked_fill((rest < 0) | ~self.state.active_users, -torch.inf).max(dim=0)
        total, leader = totals.max(dim=-1, keepdim=True)
        pick = price.gather(-1, leader).expand_as(price)[None]
        shares, rest = shares.gather(0, pick)[0], rest.gather(0, pick)[0]
        return shares.scatter(-1, leader, rest.gather(-1, leader)) * self.state.active_users, total[..., 0]
