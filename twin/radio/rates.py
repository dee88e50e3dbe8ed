"""Every rate comes from here: from the power of each stream at each car, in each part of the slot (eqs. 25-30).

`ReceivedPowers` is that matrix. With one antenna it is a gain for each car times a power for each stream, and
`Reception` keeps the two factors apart, so its cost grows with the users and not with their square.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.tensors import constant, tensor_record
from twin.channel.propagation import gain_of
from twin.radio.access import Access
from twin.radio.coding import Coding
from twin.radio.precoder import Precoder
from twin.settings.radio import RadioSettings

UNKNOWN_NOISE = 0.3
"""Chosen rates assume an eavesdropper where none is known: it hears all beams alike, and this much noise."""
LEAST_SHARE = 1e-3
"""A user without power is judged by what this share would give it."""


@tensor_record
class ReceivedPowers:
    """Stream k carries user k's data. Listeners are the users, then whoever may overhear them."""

    snrs: Tensor
    """[..., parts, listeners, users]: each stream at full power, over all noise, the artificial included."""
    shares: Tensor
    """[..., users]: of P_max. At others, the precoder's directions and the surface's gain are taken to stay."""
    time_shares: Tensor
    """[..., parts, 1]."""
    lit: Tensor
    """[..., parts, users]: 1 where the surface radiates to the user's side."""
    overhears: Tensor
    """[..., listeners after the users, users]: whether each tries to decode each stream."""
    precoder: Precoder | None = None
    """The one that gave them."""
    coding: Coding = Coding()
    margins_db: Tensor | None = None
    """[..., 2, users]: how far each user's SINR is taken as lower, and its eavesdropper's as higher."""

    def rates_bps(self, share: Tensor, radio: RadioSettings, apart: bool = False) -> tuple[Tensor, Tensor]:
        """Each user's rate, and that at which it is overheard, at these shares of P_max: [..., users] twice.

        With `apart`, each user is taken alone, while the others keep their `shares`.
        """
        if apart:
            return self.by_user(radio).rates_bps(share, radio, apart)
        nats, band = self._capacities(share, radio)
        part = band * self.time_shares.unsqueeze(-1) if self._has_parts else band
        return _over_the_slot(
            band * self.coding.rates(nats, part), self.time_shares if self._has_parts else None, radio
        )

    def by_user(self, radio: RadioSettings) -> "Reception":
        """Each user's own link, under the interference of the others' `shares`."""
        share = self.shares.clamp(min=LEAST_SHARE / self.shares.shape[-1])
        nats, band = self._capacities(share, radio)
        snrs = radio.access_scheme.slopes(band * nats, share[..., None, None, :])
        time_shares, lit = (self.time_shares, self.lit) if self._has_parts else (None, None)
        return Decoupled(snrs, time_shares, lit, self.coding)

    def at_level(self, level: Tensor) -> "ReceivedPowers":
        """As if P_max were lower by this factor, [..., 1]."""
        return replace(self, snrs=self.snrs * level[..., None, None], shares=self.shares / level.clamp(min=1e-9))

    @property
    def _has_parts(self) -> bool:
        return self.time_shares.shape[-2] > 1

    def _capacities(self, share: Tensor, radio: RadioSettings) -> tuple[Tensor, Tensor | float]:
        """[..., parts, 2, users], of each user and of its strongest or all eavesdroppers; and the band's part."""
        users, share = share.shape[-1], share[..., None, None, :]
        sinrs, band = radio.access_scheme.sinrs(self.snrs, share)
        overheard = torch.constant_pad_nd(sinrs[..., users:, :] * self.overhears.unsqueeze(-3), (0, 0, 0, 1))
        overheard = overheard.sum(dim=-2) if radio.colluding else overheard.amax(dim=-2)
        if self.margins_db is not None and not radio.knowledge.sees_eavesdroppers:
            overheard = (share / (1 + UNKNOWN_NOISE - share)).squeeze(-2).expand_as(overheard)
        sinrs = torch.stack([sinrs.diagonal(dim1=-2, dim2=-1), overheard], dim=-2)
        if self.margins_db is not None:
            sinrs = sinrs * gain_of(self.margins_db * constant(((1.0,), (-1.0,)), sinrs.device)).unsqueeze(-3)
        return sinrs.log1p(), band


@tensor_record
class Reception:
    """What a setting of the surface delivers from one antenna, before the power is shared out."""

    snrs: Tensor
    """[..., parts, 2, users]: at full power, at each user and at its strongest eavesdropper."""
    time_shares: Tensor | None = None
    """[..., parts, 1], if there are several parts."""
    lit: Tensor | None = None
    """[..., parts, users], if there are several: 1 where the surface radiates to the user's side."""
    coding: Coding = Coding()

    @property
    def lit_snrs(self) -> Tensor:
        """[..., 2, users]: while the surface radiates to each user's side."""
        if self.lit is None:
            return self.snrs.squeeze(-3)
        weights = self.lit / self.lit.sum(dim=-2, keepdim=True).clamp(min=1)
        return (self.snrs * weights.unsqueeze(-2)).sum(dim=-3)

    def by_user(self, radio: RadioSettings) -> "Reception":
        return self

    def access(self, radio: RadioSettings) -> Access:
        return radio.access_scheme

    def at_level(self, level: Tensor) -> "Reception":
        """As if P_max were lower by this factor, [..., 1]."""
        return replace(self, snrs=self.snrs * level[..., None, None])

    def rates_bps(self, share: Tensor, radio: RadioSettings, apart: bool = False) -> tuple[Tensor, Tensor]:
        """As `ReceivedPowers.rates_bps`, at these shares of P_max: [..., users], which broadcasts.

        With `apart`, each user is taken alone, as if the rest of the full power competed with its share.
        """
        access, share = self.access(radio), share[..., None, None, :]
        others = 1 - share if apart else access.interference(share, self.snrs[..., :1, :])
        nats = access.rate_nats(share * self.snrs, others * self.snrs)
        return _over_the_slot(self.coding.rates(nats), self.time_shares, radio)

    def shares_needed(self, goals_bps: Tensor, secret: Tensor, radio: RadioSettings) -> Tensor:
        """The share at which each user, taken apart, reaches each goal: a secrecy rate where `secret` is 1.

        Over 1 is out of reach. Shapes: [..., users] twice, which broadcast -> the same.
        """

        def needed(snrs: Tensor, goals_bps: Tensor, secret: Tensor) -> Tensor:
            snr, eavesdropper_snr = snrs.unbind(dim=-2)
            goals_nats = self.coding.capacity_needed(goals_bps * (math.log(2) / radio.bandwidth_hz))
            return self.access(radio).share_needed(goals_nats, snr, secret * eavesdropper_snr)

        if self.time_shares is None or self.lit is None:
            return needed(self.lit_snrs, goals_bps, secret)
        # It is enough to meet the goal in every part, or all of it while the surface radiates to the user.
        throughout = needed(self.snrs, goals_bps.unsqueeze(-2), secret.unsqueeze(-2)).amax(dim=-2)
        lit_share = (self.time_shares * self.lit).sum(dim=-2).clamp(min=1e-3)
        return throughout.minimum(needed(self.lit_snrs, goals_bps / lit_share, secret))


@tensor_record
class Decoupled(Reception):
    """One whose SNRs already hold the interference."""

    def access(self, radio: RadioSettings) -> Access:
        return radio.access_scheme.decoupled


Received = Reception | ReceivedPowers


def _over_the_slot(nats: Tensor, time_shares: Tensor | None, radio: RadioSettings) -> tuple[Tensor, Tensor]:
    """From [..., parts, 2, users]. Each part has its own code, so what leaks in one takes no secrecy from another."""
    bps = nats * (radio.bandwidth_hz / math.log(2))
    if time_shares is None:
        rate, leak = bps.squeeze(-3).unbind(dim=-2)
        return rate, leak
    rate, leak = bps.unbind(dim=-2)
    margin = rate - leak
    margin = (time_shares * margin.relu()).sum(dim=-2) + margin.amax(dim=-2).clamp(max=0)  # Keeps a slope below 0.
    rate = (time_shares * rate).sum(dim=-2)
    return rate, rate - margin


def secrecy_rate_bps(user_rate_bps: Tensor, leak_rate_bps: Tensor) -> Tensor:
    """Each user's rate beyond what its strongest eavesdropper decodes (eq. 30)."""
    return (user_rate_bps - leak_rate_bps).relu()
