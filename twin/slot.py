"""One slot's rates and reward for an action (eqs. 24-35 and 46-48). Differentiable in the action."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from twin.action import Action
from twin.link import equivalent_channels, heard_gains, rate_bps, secrecy_rate_bps, squared_magnitude
from twin.queues import backlog, delay_slots
from twin.settings import RewardSettings, TwinSettings
from twin.surface import coefficients

Indicator = Callable[[Tensor, float], Tensor]


@dataclass(frozen=True)
class SlotState:
    """All that an action's result depends on, with true or with estimated channels."""

    direct: Tensor
    """[..., cars]."""
    cascaded: Tensor
    """[..., cars, elements]."""
    reflect_side: Tensor
    """[..., cars]."""
    active: Tensor
    """[..., cars]."""
    queue: Tensor
    """[..., users], at the slot's start."""

    @property
    def active_users(self) -> Tensor:
        return self.active[..., : self.queue.shape[-1]]


@dataclass(frozen=True)
class Service:
    """What each user gets: [..., users], but for the coefficients."""

    coefficients: Tensor
    """[..., sides, elements], as applied."""
    rate_bps: Tensor
    leak_bps: Tensor
    """The rate at which the strongest eavesdropper decodes the user's signal."""
    backlog: Tensor

    @property
    def secrecy_bps(self) -> Tensor:
        return secrecy_rate_bps(self.rate_bps, self.leak_bps)


@dataclass(frozen=True)
class Scores:
    """The terms of the reward, averaged over the active users: [...]."""

    secrecy_mbps: Tensor
    delay_slots: Tensor
    served: Tensor
    outage: Tensor
    energy_j: Tensor


def applied_coefficients(state: SlotState, beta: Tensor, phases: Tensor | None, settings: TwinSettings) -> Tensor:
    if phases is None:
        return state.cascaded.new_zeros((*beta.shape, 2, settings.surface.elements))
    return coefficients(beta, phases, settings.surface)


def gains_under(state: SlotState, applied: Tensor, settings: TwinSettings) -> tuple[Tensor, Tensor]:
    """The power gain of each user and of its strongest eavesdropper under these coefficients: [..., users] twice."""
    gains = squared_magnitude(equivalent_channels(state.direct, state.cascaded, applied))
    return heard_gains(gains, state.reflect_side, state.active, settings.vehicles.users, settings.radio)


def serve(state: SlotState, action: Action, settings: TwinSettings) -> Service:
    """Apply an action. Its powers may have a further leading axis, of options to compare under the same phases."""
    applied = applied_coefficients(state, action.beta, action.phases, settings)
    gains = torch.stack(gains_under(state, applied, settings), dim=-2)
    rate, leak = rate_bps(gains, action.power_w[..., None, :], settings.radio).unbind(dim=-2)
    return Service(applied, rate, leak, backlog(state.queue, rate, settings.episode.slot_s, settings.service))


def reaches(value: Tensor, threshold: float) -> Tensor:
    return (value >= threshold).to(value.dtype)


def mean_over_active(values: Tensor, active: Tensor) -> Tensor:
    """The mean over the last axis where `active`; 0 if nothing is."""
    return (values * active).sum(dim=-1) / active.sum(dim=-1).clamp(min=1)


def user_scores(
    rate: Tensor, leak: Tensor, queue: Tensor, settings: TwinSettings, indicator: Indicator = reaches
) -> Scores:
    """Each user's terms, before the mean and with no energy. A learner may smooth the `indicator`."""
    needs = settings.service
    return Scores(
        secrecy_mbps=secrecy_rate_bps(rate, leak) / 1e6,
        delay_slots=delay_slots(queue, needs),
        served=indicator(rate, needs.min_rate_mbps * 1e6),
        outage=1 - indicator(rate - leak, needs.min_secrecy_mbps * 1e6),
        energy_j=rate.new_zeros(()),
    )


def score(
    state: SlotState, service: Service, energy_j: Tensor, settings: TwinSettings, indicator: Indicator = reaches
) -> Scores:
    """Eqs. 35, 47 and 48, and the share of users in secrecy outage."""
    each = user_scores(service.rate_bps, service.leak_bps, state.queue, settings, indicator)
    terms = torch.stack(torch.broadcast_tensors(each.secrecy_mbps, each.delay_slots, each.served, each.outage))
    secrecy_mbps, delay, served, outage = mean_over_active(terms, state.active_users)
    return Scores(secrecy_mbps, delay, served, outage, energy_j)


def reward(scores: Scores, weights: RewardSettings) -> Tensor:
    """Eq. 46, with the share of users in secrecy outage as its Phi."""
    return (
        weights.secrecy * scores.secrecy_mbps
        - weights.delay * scores.delay_slots
        + weights.service * scores.served
        - weights.energy * scores.energy_j
        - weights.outage * scores.outage
    )
