"""Link budgets for planners: the best that the surface's mode can give each car, from a place or in this slot."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.channel.fading import Paths, array_response, rician_amplitudes
from twin.radio.precoder import EAVESDROPPER_LOAD, away_from
from twin.radio.state import SlotState
from twin.radio.surface import nominal_gain, on_reflect_side
from twin.settings import TwinSettings


@tensor_record
class LinkBudget:
    """Mean SNRs at full power, without shadowing or hardware loss."""

    direct_snr: Tensor
    """[episodes, cars]."""
    beam_snr: Tensor
    """[episodes, places, cars]: by way of the whole surface, aligned on that car."""
    unnulled: float = 1.0
    """The share of an eavesdropper's direct SNR that an array has too few antennas to null."""

    @classmethod
    def of(cls, paths: Paths, settings: TwinSettings) -> Self:
        gain, surface, antennas = paths.by_place(paths.gain), settings.surface, settings.radio.bs_antennas
        power = settings.radio.power_over_noise * antennas
        beam_snr = gain.feeder.unsqueeze(-1) * (surface.elements**2 * power) * gain.air
        if surface.is_active:
            amplified = nominal_gain(antennas * gain.feeder, settings).unsqueeze(-1)
            beam_snr = beam_snr * amplified / (1 + amplified * surface.elements * gain.air)
        if (best := surface.protocol.best_amplitudes) != (1, 1):
            beam_snr = beam_snr * torch.where(on_reflect_side(paths, surface), best[0] ** 2, best[1] ** 2)
        spare = (antennas - 1) / max(settings.vehicles.eavesdroppers, 1)
        return cls(gain.direct * power, beam_snr, max(0, 1 - spare) / antennas)

    def with_nulls(self, paths: Paths, eavesdroppers: Tensor, settings: TwinSettings) -> Self:
        """Less what an array's nulls cost its beam on the surface, which is most on an eavesdropper's bearing.

        `eavesdroppers` is [episodes, cars].
        """
        if not settings.radio.has_array:
            return self
        responses = array_response(paths.rays.direction[:, : paths.cars + self.beam_snr.shape[1]], settings)
        alike = squared_magnitude(responses[:, paths.cars :] @ responses[:, : paths.cars].mT / responses.shape[-1])
        steady = paths.by_place(rician_amplitudes(torch.ones_like(paths.gain), paths.propagation.rician)[0]).direct
        depth = EAVESDROPPER_LOAD * self.direct_snr * eavesdroppers
        kept = 1 - alike * (steady.square() * depth / (1 + depth)).unsqueeze(-2)
        return replace(self, beam_snr=self.beam_snr * kept.prod(dim=-1, keepdim=True))

    def snr(self) -> Tensor:
        """By both ways, as `beam_snr`."""
        return self.direct_snr.unsqueeze(-2) + self.beam_snr

    def nulled_snr(self, amplitude_share: float) -> Tensor:
        """What is left of the direct path once a share of the beam's amplitude is set against it, as `beam_snr`."""
        direct = (self.direct_snr * self.unnulled).sqrt()
        return direct.unsqueeze(-2).sub(self.beam_snr.sqrt(), alpha=amplitude_share).relu().square()

    def capacity_nats(self, beam_share: float = 1.0, boost: float = 1.0) -> Tensor:
        """Each car's, alone in the band, with a share of the beam's power and `boost` times the SNR: as `beam_snr`."""
        return (boost * self.direct_snr.unsqueeze(-2)).add(self.beam_snr, alpha=boost * beam_share).log1p()


@tensor_record
class SnrRange:
    """The SNRs at full power that phases can give each car in one slot: [episodes, cars] each."""

    direct: Tensor
    nulled: Tensor
    """With the surface against the direct path."""
    beam: Tensor
    """By the surface alone."""
    aligned: Tensor

    @classmethod
    def of(cls, state: SlotState, path_strength: Tensor, settings: TwinSettings) -> Self:
        direct, beam = state.direct_gain.sqrt(), path_strength * settings.surface.elements
        if (best := settings.surface.protocol.best_amplitudes) != (1, 1):
            beam = beam * torch.where(state.reflect_side, *best)
        amplitudes = torch.stack([direct, (direct - beam).relu(), beam, direct + beam])
        snrs = cls(*(amplitudes.square() * settings.radio.power_over_noise))
        if state.links is None or not settings.radio.has_array:
            return snrs
        # Beside its beam on the surface, an array can aim straight at a user, past the eavesdroppers.
        users, rows = settings.vehicles.users, state.links.direct * settings.radio.power_over_noise**0.5
        beams = away_from(rows[:, users:], EAVESDROPPER_LOAD, rows[:, :users].mH)
        more = ((rows[:, :users] * beams.mT).sum(dim=-1).real - snrs.direct[:, :users]).relu()
        more = torch.constant_pad_nd(more, (0, settings.vehicles.eavesdroppers))
        return cls(snrs.direct + more, snrs.nulled + more, snrs.beam, snrs.aligned + more)
