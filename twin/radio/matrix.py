"""The power of each stream at each car, for any number of antennas and for an active surface.

Car t has the row h_t = h_direct[t] + (conj(h_air[t]) * coefficients) @ h_feeder, and gets |h_t w_s|^2 of stream s.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from startwin_core.tensors import constant, phasor, squared_magnitude
from twin.channel.fading import Links
from twin.radio.coding import Coding, built_in_margins_db
from twin.radio.link import combine, listeners, own_side, via_surface
from twin.radio.precoder import Precoder, Streams, design
from twin.radio.rates import ReceivedPowers
from twin.radio.state import SlotState, Unseen
from twin.radio.surface import applied_phases, nominal_gain, power_gain, side_amplitudes
from twin.settings import TwinSettings

FEW_ANTENNAS, SOME_ANTENNAS = 8, 32
"""Up to these, the cascade from each antenna and the feeder's Gram matrix are kept. With more, that would cost time."""
GAIN_ROUNDS = 3
"""An active surface's gain depends on the precoder, which is designed for that gain. More rounds deepen its nulls."""


@dataclass(frozen=True)
class Rows:
    """The listeners' channels under one setting of the surface, in units in which the noise and P_max are both 1."""

    state: SlotState
    beta: Tensor
    phases: Tensor | None
    """[..., episodes, sides, elements]. None takes the surface away."""
    settings: TwinSettings

    def precode(self, streams: Streams) -> Precoder:
        """The precoder that `streams` asks for, on these channels."""
        settings = self.settings
        if streams.precoder is not None:
            return Precoder.of(streams.precoder / settings.radio.power_w**0.5, settings.vehicles.users)
        if not (self._amplifies and settings.radio.has_array):
            return self._design(streams, None)
        gain = nominal_gain(self.state.feeder_gain, settings)
        with torch.no_grad():
            for _ in range(0 if settings.hides_truth else GAIN_ROUNDS - 1):  # Only exact channels allow deep nulls.
                gain = self.gain(self._design(streams, gain))
        return self._design(streams, gain)

    def gain(self, precoder: Precoder) -> Tensor:
        """The surface's power gain: [...]."""
        if not self._amplifies:
            return torch.ones_like(self.beta)
        if self._amplitudes.shape[-1] == 1:
            streams, noise = self._fed(precoder)
            incident = ((streams * precoder.shares).sum(dim=-1) + noise + self.settings.surface.elements).unsqueeze(-1)
        else:
            streams, noise = precoder.powers_at(self._links.feeder * self._scale)
            incident = (streams * precoder.shares.unsqueeze(-2)).sum(dim=-1) + noise + 1
        by_side = (self._amplitudes.square() * incident.unsqueeze(-2)).sum(dim=-1)
        by_part = (by_side.unsqueeze(-2) * constant(self.settings.surface.protocol.lit, by_side.device)).sum(dim=-1)
        return power_gain(by_part.amax(dim=-1), self.settings)

    def powers(self, precoder: Precoder) -> ReceivedPowers:
        users, (_, _, overhears), lit = self.settings.vehicles.users, self._listeners, self._lit
        gain = self.gain(precoder) if self._amplifies else None
        rows = self._by_part(gain)
        snrs, jamming = precoder.powers_at(rows.flatten(-3, -2))
        snrs = snrs.unflatten(-2, rows.shape[-3:-1])
        noise = 1 + (jamming.unflatten(-1, rows.shape[-3:-1]) if jamming.dim() else torch.zeros_like(snrs[..., 0]))
        if gain is not None:
            noise = noise + (gain[..., None] * self._amplified_noise).unsqueeze(-2) * lit
        if self.state.unseen is not None:
            unseen_snrs, unseen_jamming = self._unseen(self.state.unseen, precoder, gain)
            snrs, noise = snrs + unseen_snrs.unsqueeze(-3), noise + unseen_jamming.unsqueeze(-2)
        return ReceivedPowers(
            snrs=snrs / noise.unsqueeze(-1),
            shares=precoder.shares,
            time_shares=self.settings.surface.protocol.time_shares(self.beta).unsqueeze(-1),
            lit=lit[..., :users].expand_as(noise[..., :users]),
            overhears=overhears.expand(*snrs.shape[:-3], *overhears.shape[-2:]),
            precoder=precoder,
            coding=Coding.of(self.settings),
        )

    def expected(self, precoder: Precoder, margins_db: Tensor | None) -> ReceivedPowers:
        """`powers` as the BS counts on them. Under chosen rates, that is with these margins or the built-in ones."""
        powers, settings = self.powers(precoder), self.settings
        if not settings.radio.chooses_rates:
            return powers
        margins_db = built_in_margins_db(settings, self.beta.device) if margins_db is None else margins_db
        return replace(powers, margins_db=margins_db.expand(*powers.snrs.shape[:-3], 2, settings.vehicles.users))

    def lit_powers(self, precoder: Precoder) -> tuple[Tensor, Tensor]:
        """Of the users' signals, and of the artificial noise, while the surface is lit: [..., listeners] twice."""
        streams, noise = precoder.powers_at(self._lit_rows(self.gain(precoder)))
        signals = (streams * precoder.shares.unsqueeze(-2)).sum(dim=-1)
        return signals, noise.expand_as(signals)

    def own_amplitudes(self, precoder: Precoder) -> tuple[Tensor, Tensor]:
        """Of each user's own stream, directly and by way of the surface at a gain of 1: [..., users] twice."""
        users, beams = self.settings.vehicles.users, precoder.directions.mT
        direct, reflected = ((rows[..., :users, :] * beams).sum(dim=-1) for rows in (self._direct, self._reflected))
        return direct, reflected

    def of_design(self, gain: Tensor | None) -> tuple[Tensor, Tensor]:
        """The users' rows while the surface serves them, and every row by which an eavesdropper is known to listen."""
        users, rows, unseen = self.settings.vehicles.users, self._by_part(gain), self.state.unseen
        served = self._lit_rows(gain)[..., :users, :] if rows.shape[-3] > 1 else rows[..., 0, :users, :]
        overheard = rows[..., users:, :].flatten(-3, -2)
        if unseen is not None:
            steady = unseen.steady[:, users:] * self._scale
            overheard = torch.cat([overheard, steady.expand(*overheard.shape[:-2], -1, -1)], dim=-2)
        return served, overheard

    def _design(self, streams: Streams, gain: Tensor | None) -> Precoder:
        return design(*self.of_design(gain), streams, self.settings)

    @property
    def _amplifies(self) -> bool:
        return self.settings.surface.is_active and self.phases is not None

    @property
    def _scale(self) -> float:
        return self.settings.radio.power_over_noise**0.5

    @property
    def _links(self) -> Links:
        assert self.state.links is not None
        return self.state.links

    @cached_property
    def _listeners(self) -> tuple[Tensor | slice, Tensor, Tensor]:
        return listeners(self.state.reflect_side, self.settings.vehicles.users, self.settings.radio)

    @cached_property
    def _lit(self) -> Tensor:
        """[episodes, parts, listeners]: 1 where the surface radiates to the listener."""
        reflecting, transmitting = constant(self.settings.surface.protocol.lit, self.beta.device).T[..., None].float()
        return torch.where(self._listeners[1].unsqueeze(-2), reflecting, transmitting)

    @cached_property
    def _direct(self) -> Tensor:
        return self._links.direct[:, self._listeners[0]] * self._scale

    @cached_property
    def _amplitudes(self) -> Tensor:
        return side_amplitudes(self.beta, self.settings.surface)

    @cached_property
    def _reflected(self) -> Tensor:
        """[..., listeners, antennas], by way of the surface."""
        if self.phases is None:
            return self._direct.new_zeros((*self.beta.shape, *self._direct.shape[1:]))
        (cars, reflect_side, _), antennas = self._listeners, self.settings.radio.bs_antennas
        turns = phasor(applied_phases(self.beta, self.phases, self.settings.surface))
        if antennas <= FEW_ANTENNAS:
            by_side = via_surface(self.state.cascaded_by_antenna, turns, self._amplitudes * self._scale)
            by_side = by_side.unflatten(-1, (-1, antennas))[..., cars, :]
            reflected, transmitted = by_side.unbind(dim=-3)
            return torch.where(reflect_side.unsqueeze(-1), reflected, transmitted)
        sides = torch.stack([reflect_side, ~reflect_side], dim=-1).to(turns.dtype)
        coefficients = sides @ (turns * (self._amplitudes * self._scale))
        return combine(coefficients * self._links.air[:, cars].conj_physical(), self._links.feeder)

    @cached_property
    def _amplified_noise(self) -> Tensor:
        """The sum of |h_air * coefficients|^2, at a gain of 1: [..., listeners]."""
        (cars, reflect_side, _), powers, air = self._listeners, self._amplitudes.square(), self.state.air_gains
        by_side = powers * air.sum(dim=-1).unsqueeze(-2) if powers.shape[-1] == 1 else combine(powers, air.mT)
        return own_side(by_side[..., cars], reflect_side)

    def _fed(self, precoder: Precoder) -> tuple[Tensor, Tensor]:
        """The power at all the elements, of each stream at full power and of the noise: [..., users], [...]."""
        beams, users = torch.cat([precoder.directions, precoder.noise], dim=-1).mT, self.settings.vehicles.users
        if self.settings.radio.bs_antennas <= SOME_ANTENNAS:
            powers = (combine(beams, self.state.feeder_gram.mT) * beams.conj()).real.sum(dim=-1).relu()
        else:
            powers = squared_magnitude(combine(beams, self._links.feeder.mT)).sum(dim=-1)
        return powers[..., :users] * self._scale**2, powers[..., users:].sum(dim=-1) * self._scale**2

    def _amplified(self, gain: Tensor | None) -> Tensor:
        return self._reflected if gain is None else self._reflected * gain.sqrt()[..., None, None]

    def _lit_rows(self, gain: Tensor | None) -> Tensor:
        return self._direct + self._amplified(gain)

    def _by_part(self, gain: Tensor | None) -> Tensor:
        """[..., parts, listeners, antennas]."""
        if self.settings.surface.protocol.lit == ((True, True),):
            return self._lit_rows(gain).unsqueeze(-3)
        return self._direct.unsqueeze(-3) + self._amplified(gain).unsqueeze(-3) * self._lit.unsqueeze(-1)

    def _unseen(self, unseen: Unseen, precoder: Precoder, gain: Tensor | None) -> tuple[Tensor, Tensor]:
        """The mean powers that the rows leave out: [..., listeners, users], and [..., listeners] of the noise."""
        cars, scale = self._listeners[0], self._scale
        direct = unseen.direct_gain[:, cars] * scale**2
        air = unseen.air_gain[:, cars] * (self.phases is not None) * (1 if gain is None else gain.unsqueeze(-1))
        streams, noise = precoder.powers_at(unseen.steady[:, cars] * scale)
        fed, fed_noise = self._fed(precoder)
        streams = streams + direct.unsqueeze(-1) + air.unsqueeze(-1) * fed.unsqueeze(-2)
        noise_share = squared_magnitude(precoder.noise).sum(dim=(-2, -1)).unsqueeze(-1)
        return streams, noise + direct * noise_share + air * fed_noise.unsqueeze(-1)
