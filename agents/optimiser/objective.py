"""What one slot is worth to a controller that knows only the estimated channels: its reward, less what it leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from agents.training.multipliers import unit_prices
from startwin_core.tensors import constant, tensor_record
from twin.radio.rates import Reception
from twin.radio.slot import SlotState, share_out
from twin.service.queues import delay_slots
from twin.service.reward import Indicator, reaches, score, user_rewards
from twin.settings import TwinSettings

POWER_PRICES = tuple(torch.logspace(-1, 4, 26).tolist())
"""Candidates for what the whole power is worth, in reward."""
SAFETY = 1.0005
"""A goal's share is rounded up by this factor, and by more where the channels are only estimates."""
FORECAST_TERMS = 3
FutureDelay = Callable[[Tensor], Tensor]
"""From the delay that each user's backlog holds, to the delay that it will cause over all later slots."""


def drift(state: SlotState, slots_left: int, weight: float, settings: TwinSettings) -> FutureDelay:
    """Lyapunov's drift: a backlog costs its delay in each slot that it lasts, and a long one is likely to last long."""
    least_slots = max(1, 1 / settings.episode.slot_units) + weight * delay_slots(state.queue, settings.service)
    return lambda delay: delay * least_slots.add(delay, alpha=weight).clamp(max=slots_left)


@tensor_record
class DelayForecast:
    """A learned `FutureDelay`. It grows with the backlog, at a rate that may fall or rise."""

    weights: Tensor
    """[..., users, FORECAST_TERMS], never negative."""
    slot_units: float
    """The terms are functions of the delay in units of `episode.planning_s`."""

    @classmethod
    def of(cls, outputs: Tensor, not_done: Tensor, settings: TwinSettings) -> "DelayForecast":
        """From a network's outputs, [..., batch, users, FORECAST_TERMS]. Nothing waits after the last slot."""
        units = settings.episode.slot_units
        scales = constant((3.0 / units, 4.0 / units**2, 0.2), outputs.device) * not_done[:, None, None]
        return cls(torch.nn.functional.softplus(3 * outputs) * scales, units)

    def __call__(self, delay: Tensor) -> Tensor:
        (linear, concave, convex), units = self.weights.unbind(dim=-1), self.slot_units
        in_units = delay if units == 1 else delay * units
        return (linear.addcmul(convex, delay.clamp(max=40 / units)) * delay).addcmul(concave, in_units.log1p())


def goal_shares(reception: Reception, queue: Tensor, settings: TwinSettings) -> Tensor:
    """The share of the power at which each user is served, empties its queue, and is secure: [3, ..., users]."""
    service, shape = settings.service, (3, *[1] * (reception.snrs.dim() - 2))
    rows = (
        (service.min_rate_mbps * 1e6, 0.0, service.min_secrecy_mbps * 1e6),
        (0.0, service.packet_bits / settings.episode.slot_s, 0.0),
        (0.0, float(service.secure_only), 1.0),
    )
    fixed_bps, bps_a_packet, secret = constant(rows, queue.device).view(3, *shape)
    return reception.shares_needed(fixed_bps.addcmul(bps_a_packet, queue), secret, settings.radio)


@dataclass(frozen=True)
class Objective:
    state: SlotState
    multipliers: Tensor
    """[3]: of delay, outage and energy."""
    waiting: FutureDelay
    settings: TwinSettings

    @cached_property
    def _prices(self) -> tuple[Tensor, Tensor]:
        delay, outage, _ = unit_prices(self.multipliers, self.settings)
        return delay + self.settings.reward.delay, outage

    def user_values(
        self, reception: Reception, share: Tensor, indicator: Indicator = reaches, apart: bool = False
    ) -> Tensor:
        """Each user's part of the objective at its share of the power: [..., users], which broadcasts."""
        settings, state, (delay_price, outage_price) = self.settings, self.state, self._prices
        service = share_out(reception, share, state.queue, settings, apart)
        scores = score(service.rate_bps, service.leak_bps, state.queue, state.active_users, 0.0, settings, indicator)
        waiting = self.waiting(delay_slots(service.backlog, settings.service))
        values = user_rewards(scores, settings).addcmul(waiting, delay_price, value=-1)
        return values.addcmul(scores.outage, outage_price, value=-1) * state.active_users

    def best_shares(self, reception: Reception) -> Tensor:
        """The best split of the whole power: [..., users].

        A user's rate is convex in its share. So every user but one leader gets nothing, or just enough to be served, to
        empty its queue or to be secure, and the leader gets the rest. Each price of power picks those levels. Under
        NOMA the split is only a safe guess, since it counts on no cancellation.
        """
        active = self.state.active_users
        goals = goal_shares(reception, self.state.queue, self.settings) * (SAFETY + 2 * self.settings.radio.csi_error)
        levels = torch.cat([torch.zeros_like(goals[:1]), goals * ((goals <= 1) & active)])
        values = self.user_values(reception, levels, apart=True)
        prices = constant(POWER_PRICES, levels.device).view(-1, *[1] * levels.dim())
        picks = values.addcmul(prices, levels, value=-1).max(dim=1).indices
        shares, values = levels.gather(0, picks), values.gather(0, picks)
        rest = 1 - (shares.sum(dim=-1, keepdim=True) - shares)
        totals = values.sum(dim=-1, keepdim=True) - values + self.user_values(reception, rest.clamp(0, 1), apart=True)
        totals, price = totals.masked_fill((rest < 0) | ~active, -torch.inf).max(dim=0)
        leader = totals.argmax(dim=-1, keepdim=True)
        pick = price.gather(-1, leader).expand_as(price)[None]
        shares, rest = shares.gather(0, pick)[0], rest.gather(0, pick)[0]
        return shares.scatter(-1, leader, rest.gather(-1, leader).relu()) * active
