"""One slot's rates for an action (eqs. 24-33). Differentiable in the action."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.radio.link import heard_snrs, others_share, own_side, rate_bps, secrecy_rate_bps, via_surface
from twin.radio.surface import coefficients
from twin.service.queues import backlog
from twin.settings import RadioSettings, TwinSettings


@tensor_record
class SlotState:
    """All that an action's result depends on, with true or with estimated channels. An empty seat's channels are 0."""

    direct: Tensor
    """[episodes, cars]."""
    cascaded: Tensor
    """[episodes, cars, elements]."""
    reflect_side: Tensor
    active: Tensor
    queue: Tensor
    """[episodes, users], at the slot's start."""
    unseen_gain: Tensor | None = None
    """The mean power gain of what the channels leave out, for cars known only by their position."""

    @cached_property
    def active_users(self) -> Tensor:
        return self.active[..., : self.queue.shape[-1]]

    def gain_with(self, reflected: Tensor) -> Tensor:
        """|h_d + reflected|^2 for each car (eq. 24). Shapes: [..., sides, cars] -> the same."""
        gain = squared_magnitude(self.direct.unsqueeze(-2) + reflected)
        return gain if self.unseen_gain is None else gain + self.unseen_gain.unsqueeze(-2)

    @property
    def direct_gain(self) -> Tensor:
        return self.gain_with(self.direct.new_zeros(())).squeeze(-2)


@tensor_record
class Reception:
    """What a setting of the surface delivers, before the power is shared out."""

    snrs: Tensor
    """[..., 2, users]: at each user and at its strongest eavesdropper, while the surface serves the user's side."""
    turned_snrs: Tensor | None = None
    """Under time switching, the same while it serves the other side."""
    dwell: Tensor | None = None
    """Under time switching, the share of the slot that each user's side gets: [..., users]."""
    reflect_side: Tensor | None = None
    """Under time switching, each user's side, which says in which part of the slot `snrs` holds."""

    def at_level(self, level: Tensor) -> "Reception":
        """As if P_max were lower by this factor, [..., 1]."""
        turned = None if self.turned_snrs is None else self.turned_snrs * level[..., None]
        return replace(self, snrs=self.snrs * level[..., None], turned_snrs=turned)

    def rates_bps(self, share: Tensor, radio: RadioSettings, apart: bool = False) -> tuple[Tensor, Tensor]:
        """Each user's rate, and the rate at which it is overheard. `share` is [..., users], and broadcasts.

        With `apart`, each user is taken alone, as if the rest of the full power competed with its share.
        """

        def during(snrs: Tensor) -> tuple[Tensor, ...]:
            others = 1 - share if apart else others_share(share, snrs[..., 0, :], radio)
            return rate_bps(snrs, share.unsqueeze(-2), others.unsqueeze(-2), radio).unbind(dim=-2)

        if self.turned_snrs is None or self.dwell is None or self.reflect_side is None:
            rate, leak = during(self.snrs)
            return rate, leak
        side = self.reflect_side.unsqueeze(-2)
        first, second = (
            torch.stack(during(torch.where(lit, self.snrs, self.turned_snrs)), dim=-2) for lit in (side, ~side)
        )
        rate, leak = torch.where(side, first, second).unbind(dim=-2)
        # Each part of the slot has its own code, so what leaks in one takes no secrecy from the other.
        turned_rate, turned_leak = torch.where(side, second, first).unbind(dim=-2)
        margin, turned_margin = rate - leak, turned_rate - turned_leak
        margin = turned_margin.relu().lerp(margin.relu(), self.dwell) + margin.maximum(turned_margin).clamp(max=0)
        rate = turned_rate.lerp(rate, self.dwell)
        return rate, rate - margin


def applied_coefficients(beta: Tensor, phases: Tensor | None, settings: TwinSettings) -> Tensor:
    if phases is None:
        return beta.new_zeros((*beta.shape, 2, settings.surface.elements), dtype=torch.complex64)
    return coefficients(beta, phases, settings.surface)


def receive(state: SlotState, beta: Tensor, phases: Tensor | None, settings: TwinSettings) -> Reception:
    """`beta` and `phases` may have further leading axes, of options to compare."""
    return hear(state, beta, via_surface(state.cascaded, applied_coefficients(beta, phases, settings)), settings)


def hear(state: SlotState, beta: Tensor, reflected: Tensor, settings: TwinSettings) -> Reception:
    """`reflected` is [..., sides, cars]: the amplitude that would reach each car by way of either side."""
    radio, users = settings.radio, settings.vehicles.users
    snrs = state.gain_with(reflected) * radio.power_over_noise
    if settings.surface.mode != "time-switching":
        return Reception(heard_snrs(snrs, state.reflect_side, users, radio))
    serving = torch.eye(2, dtype=torch.bool, device=snrs.device).view(2, *[1] * (snrs.dim() - 2), 2, 1)
    unserved = (state.direct_gain * radio.power_over_noise).unsqueeze(-2)
    by_part = heard_snrs(torch.where(serving, snrs, unserved), state.reflect_side, users, radio).movedim(0, -2)
    side = state.reflect_side[..., None, :users]
    dwell = dwell_of(beta, side[..., 0, :])
    return Reception(own_side(by_part, side), own_side(by_part, ~side), dwell, side[..., 0, :].expand_as(dwell))


def dwell_of(beta: Tensor, reflect_side: Tensor) -> Tensor:
    """Under time switching, the share of the slot in which the surface serves each car's side."""
    return torch.where(reflect_side, beta[..., None], 1 - beta[..., None])


@tensor_record
class Service:
    """What each user gets: [..., users]."""

    rate_bps: Tensor
    leak_bps: Tensor
    """The rate at which the strongest eavesdropper decodes the user's signal."""
    backlog: Tensor

    @property
    def secrecy_bps(self) -> Tensor:
        return secrecy_rate_bps(self.rate_bps, self.leak_bps)


def share_out(
    reception: Reception, share: Tensor, queue: Tensor, settings: TwinSettings, apart: bool = False
) -> Service:
    """Serve the queues at these shares of P_max, which may have further leading axes of options to compare."""
    rate, leak = reception.rates_bps(share, settings.radio, apart)
    drain_bps = secrecy_rate_bps(rate, leak) if settings.service.secure_only else rate
    return Service(rate, leak, backlog(queue, drain_bps, settings.episode.slot_s, settings.service))
