"""Every rate comes from here: from the power of each stream at each car, in each part of the slot (eqs. 25-30).

`ReceivedPowers` is that matrix. With one antenna it is a gain for each car times a power for each stream, and
`Reception` keeps the two factors apart, so its cost grows with the users and not with their square.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.settings import RadioSettings


@tensor_record
class ReceivedPowers:
    """Stream k carries user k's data. Listeners are the users, then whoever may overhear them."""

    power_w: Tensor
    """[..., parts, listeners, streams]."""
    noise_w: Tensor
    """[..., listeners]."""
    time_shares: Tensor
    """[..., parts, 1]."""
    overhears: Tensor
    """[..., listeners after the users, streams]: whether each tries to decode each stream."""

    def rates_bps(self, radio: RadioSettings) -> tuple[Tensor, Tensor]:
        """Each user's rate, and the rate at which its strongest eavesdropper decodes it: [..., users] twice."""
        access, users = radio.access_scheme, self.power_w.shape[-1]
        snrs = self.power_w / self.noise_w[..., None, :, None]
        strength = snrs[..., :users, :].sum(dim=-1).unsqueeze(-2)
        nats = access.rate_nats(snrs, access.interference(snrs, strength))
        overheard = torch.constant_pad_nd(nats[..., users:, :] * self.overhears.unsqueeze(-3), (0, 0, 0, 1))
        own = nats.diagonal(dim1=-2, dim2=-1)
        return _over_the_slot(torch.stack([own, overheard.amax(dim=-2)], dim=-2), self.time_shares, radio)


@tensor_record
class Reception:
    """What a setting of the surface delivers from one antenna, before the power is shared out."""

    snrs: Tensor
    """[..., parts, 2, users]: at full power, at each user and at its strongest eavesdropper."""
    time_shares: Tensor | None = None
    """[..., parts, 1], if there are several parts."""
    lit: Tensor | None = None
    """[..., parts, users], if there are several: 1 where the surface radiates to the user's side."""

    @property
    def lit_snrs(self) -> Tensor:
        """[..., 2, users]: while the surface radiates to each user's side."""
        if self.lit is None:
            return self.snrs.squeeze(-3)
        weights = self.lit / self.lit.sum(dim=-2, keepdim=True).clamp(min=1)
        return (self.snrs * weights.unsqueeze(-2)).sum(dim=-3)

    def at_level(self, level: Tensor) -> "Reception":
        """As if P_max were lower by this factor, [..., 1]."""
        return replace(self, snrs=self.snrs * level[..., None, None])

    def rates_bps(self, share: Tensor, radio: RadioSettings, apart: bool = False) -> tuple[Tensor, Tensor]:
        """As `ReceivedPowers.rates_bps`, at these shares of P_max: [..., users], which broadcasts.

        With `apart`, each user is taken alone, as if the rest of the full power competed with its share.
        """
        access, share = radio.access_scheme, share[..., None, None, :]
        others = 1 - share if apart else access.interference(share, self.snrs[..., :1, :])
        return _over_the_slot(access.rate_nats(share * self.snrs, others * self.snrs), self.time_shares, radio)

    def shares_needed(self, goals_bps: Tensor, secret: Tensor, radio: RadioSettings) -> Tensor:
        """The share at which each user, taken apart, reaches each goal: a secrecy rate where `secret` is 1.

        Over 1 is out of reach. Shapes: [..., users] twice, which broadcast -> the same.
        """

        def needed(snrs: Tensor, goals_bps: Tensor, secret: Tensor) -> Tensor:
            snr, eavesdropper_snr = snrs.unbind(dim=-2)
            goals_nats = goals_bps * (math.log(2) / radio.bandwidth_hz)
            return radio.access_scheme.share_needed(goals_nats, snr, secret * eavesdropper_snr)

        if self.time_shares is None or self.lit is None:
            return needed(self.lit_snrs, goals_bps, secret)
        # It is enough to meet the goal in every part, or all of it while the surface radiates to the user.
        throughout = needed(self.snrs, goals_bps.unsqueeze(-2), secret.unsqueeze(-2)).amax(dim=-2)
        lit_share = (self.time_shares * self.lit).sum(dim=-2).clamp(min=1e-3)
        return throughout.minimum(needed(self.lit_snrs, goals_bps / lit_share, secret))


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
