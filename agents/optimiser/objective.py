"""What one slot is worth to a controller that knows only the estimated channels: its reward, and what it leaves."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from agents.optimiser.backlog import FutureDelay
from agents.training.multipliers import limited_leaks, unit_prices
from startwin_core.tensors import constant, outermost, tensor_record
from twin.radio.rates import Received, Reception
from twin.radio.slot import Service, share_out
from twin.radio.state import SlotState
from twin.service.goal import Goal
from twin.service.queues import backlog_by_age, delay_slots, oldest_thirds
from twin.service.reward import Indicator, Scores, reaches, score
from twin.settings import TwinSettings

POWER_PRICES = tuple(torch.logspace(-1, 4, 26).tolist())
"""Candidates for what the whole power is worth, in reward. More of them find finer splits, and take longer."""
SAFETY = 1.0005
"""A goal's share is rounded up by this factor, and by more where the channels are only estimates."""
BALANCING_ROUNDS, BALANCING_PRICES = 2, tuple(torch.logspace(-1, 4, 11).tolist())
"""Where users are coupled through a matrix, powers are enumerated this often, at fewer prices."""
OVERHEARD_SLOPE = 0.3
"""Of a smoothed objective where the secrecy rate is negative. More rescues such users sooner, and chases lost ones."""


def goal_shares(reception: Reception, queue: Tensor, settings: TwinSettings, parts: Tensor | None = None) -> Tensor:
    """The share of the power at which each user is served, empties its queue, and is secure: [3, ..., users].

    Any `parts` of the queues, [parts, batch, users], are further goals.
    """
    service, axes = settings.service, [1] * (reception.snrs.dim() - 2)
    packets = queue[None] if parts is None else torch.cat([queue[None], parts])
    to_send_bps = packets * settings.packet_bps
    served_bps, secure_bps = (
        torch.full_like(queue[None], 1e6 * mbps) for mbps in (service.min_rate_mbps, service.min_secrecy_mbps)
    )
    goals_bps = torch.cat([served_bps, to_send_bps[:1], secure_bps, to_send_bps[1:]])
    in_secret = float(service.secure_only or settings.reward.delivery > 0)
    secret = constant((0.0, in_secret, 1.0, *[in_secret] * (len(packets) - 1)), queue.device).view(-1, *axes)
    return reception.shares_needed(goals_bps.view(-1, *axes[2:], *queue.shape), secret, settings.radio)


@tensor_record
class Objective:
    state: SlotState
    multipliers: Tensor
    """Of `LIMITS`."""
    future_delay: FutureDelay
    goal: Goal
    later_chances: Tensor | None = None
    """[batch, users, ages], if there is a deadline."""

    @property
    def settings(self) -> TwinSettings:
        return self.goal.settings

    def user_values(self, reception: Received, share: Tensor, apart: bool = False) -> Tensor:
        """Each user's part of the objective at its share of the power: [..., users], which broadcasts."""
        service, scores = self._play(reception, share, reaches, apart)
        return (self.goal.of_each_user(scores) + self._beyond_the_reward(service, scores)) * self.state.active_users

    def value(self, reception: Received, share: Tensor, indicator: Indicator = reaches) -> Tensor:
        """The users' sum, [...]. With a smooth `indicator` it also has a slope where a user is overheard."""
        service, scores = self._play(reception, share, indicator, apart=False)
        beyond = self._beyond_the_reward(service, scores)
        if indicator is not reaches and self.goal.packet_price:
            beyond = beyond + self.goal.packet_price * overheard_packets(service, self.state.queue, self.settings)
        return self.goal.of_all_users(scores, beyond)

    def best_shares(self, reception: Received) -> Tensor:
        """The best split of the whole power, differentiable in the reception: [..., users].

        A user's rate is convex in its share. So every user but one gets nothing, or just enough to be served, to be
        secure, or to send its oldest packets or all of them, and that one gets the rest. Each price of power picks
        those levels. Under NOMA the split is only a safe guess, since it counts on no cancellation. Behind a precoder,
        each round takes the interference that the last one left.
        """
        if isinstance(reception, Reception):
            shares, _, last, rest = self._enumerate(reception, POWER_PRICES)
            return shares.scatter(-1, last, rest) * self.state.active_users
        with torch.no_grad():
            for _ in range(BALANCING_ROUNDS - 1):
                reception = replace(reception, shares=self._balanced(reception.by_user(self.settings.radio)))
        return self._balanced(reception.by_user(self.settings.radio))

    def _enumerate(self, reception: Reception, prices: tuple) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each user's level, its share for each goal, the user who gets the rest instead, and that rest."""
        active, settings = self.state.active_users, self.settings
        goals = goal_shares(reception, self.state.queue, settings, self._oldest) * (
            SAFETY + 2 * settings.radio.csi_error
        )
        levels = torch.cat([torch.zeros_like(goals[:1]), goals * ((goals <= 1) & active)])
        picks, last = self._best_levels(reception, levels, prices)
        shares = levels.gather(0, picks)[0]
        rest = 1 - (shares.sum(dim=-1, keepdim=True) - shares)
        return shares, goals, last, rest.gather(-1, last).relu()

    def _balanced(self, by_user: Reception) -> Tensor:
        """Power that nobody needs raises all shares alike. Given to one user, it would drown the others."""
        shares, goals, last, rest = self._enumerate(by_user, BALANCING_PRICES)
        if not self.goal.secrecy_price:
            own, overheard = by_user.lit_snrs.unbind(dim=-2)
            useful = (goals if self.goal.wants_capacity else goals[1:]).amax(dim=0)
            rest = rest.minimum((useful * ((own > overheard) | self.goal.wants_capacity)).gather(-1, last))
        shares = (shares.scatter(-1, last, rest) + 1e-9) * self.state.active_users
        return shares / shares.sum(dim=-1, keepdim=True).clamp(min=1e-9)

    @torch.no_grad()
    def _best_levels(self, reception: Reception, levels: Tensor, candidates: tuple) -> tuple[Tensor, Tensor]:
        """Each user's level, [1, ..., users], and the user who gets the rest instead, [..., 1]."""
        reception = replace(reception, snrs=outermost(reception.snrs, -2))
        active, values = self.state.active_users, self.user_values(reception, levels, apart=True)
        prices = constant(candidates, levels.device).view(-1, *[1] * levels.dim())
        picks = values.addcmul(prices, levels, value=-1).max(dim=1).indices
        shares, values = levels.gather(0, picks), values.gather(0, picks)
        rest = 1 - (shares.sum(dim=-1, keepdim=True) - shares)
        totals = values.sum(dim=-1, keepdim=True) - values + self.user_values(reception, rest.clamp(0, 1), apart=True)
        totals, price = totals.masked_fill((rest < 0) | ~active, -torch.inf).max(dim=0)
        last = totals.argmax(dim=-1, keepdim=True)
        return picks.gather(0, price.gather(-1, last).expand_as(price)[None]), last

    @cached_property
    def _prices(self) -> tuple[Tensor, Tensor, Tensor]:
        delay, outage, _, leak = unit_prices(self.multipliers, self.settings)
        return -(delay + self.goal.delay_price), outage, leak

    @cached_property
    def _oldest(self) -> Tensor | None:
        return None if self.state.queue_by_age is None else oldest_thirds(self.state.queue_by_age)

    def _play(self, reception: Received, share: Tensor, indicator: Indicator, apart: bool) -> tuple[Service, Scores]:
        state, settings = self.state, self.settings
        service = share_out(reception, share, state.queue, settings, apart)
        return service, score(
            service.rate_bps, service.leak_bps, state.queue, state.active_users, 0.0, settings, indicator
        )

    def _beyond_the_reward(self, service: Service, scores: Scores) -> Tensor:
        """The limits' prices, and what each backlog leads to."""
        (delay_price, outage_price, leak_price), by_age = self._prices, self.state.queue_by_age
        future_delay = self.future_delay(delay_slots(service.backlog, self.settings.service))
        values = (future_delay * delay_price).addcmul(scores.outage, outage_price, value=-1)
        if (leaked := limited_leaks(service, scores, self.state.queue, self.settings)) is not None:
            values = values - leak_price * leaked
        if by_age is None or self.later_chances is None:
            return values
        later_packets = (
            backlog_by_age(outermost(by_age, -1), service.backlog) * outermost(self.later_chances, -1)
        ).sum(dim=-1)
        return values.add(later_packets, alpha=self.goal.packet_price)


def overheard_packets(service: Service, queue: Tensor, settings: TwinSettings) -> Tensor:
    """Negative, and bounded by the queue, where an eavesdropper decodes more than the user. Only its slope is used."""
    shortfall = (service.rate_bps - service.leak_bps).clamp(max=0) / (service.rate_bps + service.leak_bps + 1)
    return OVERHEARD_SLOPE * queue * shortfall
