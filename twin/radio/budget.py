"""Link budgets for planners: the best that the surface's mode can give each car, from a place or in this slot."""

from typing import Self

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.channel.fading import Paths
from twin.radio.state import SlotState
from twin.radio.surface import on_reflect_side
from twin.settings import TwinSettings


@tensor_record
class LinkBudget:
    """Mean SNRs at full power, without shadowing or hardware loss."""

    direct_snr: Tensor
    """[episodes, cars]."""
    beam_snr: Tensor
    """[episodes, places, cars]: by way of the whole surface, aligned on that car."""

    @classmethod
    def of(cls, paths: Paths, settings: TwinSettings) -> Self:
        gain, surface, power = paths.by_place(paths.gain), settings.surface, settings.radio.power_over_noise
        beam_snr = gain.feeder.unsqueeze(-1) * (surface.elements**2 * power) * gain.air
        if (best := surface.protocol.best_amplitudes) != (1, 1):
            beam_snr = beam_snr * torch.where(on_reflect_side(paths, surface), best[0] ** 2, best[1] ** 2)
        return cls(gain.direct * power, beam_snr)

    def snr(self) -> Tensor:
        """By both ways, as `beam_snr`."""
        return self.direct_snr.unsqueeze(-2) + self.beam_snr

    def nulled_snr(self, amplitude_share: float) -> Tensor:
        """What is left of the direct path once a share of the beam's amplitude is set against it, as `beam_snr`."""
        return self.direct_snr.sqrt().unsqueeze(-2).sub(self.beam_snr.sqrt(), alpha=amplitude_share).relu().square()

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
        return cls(*(amplitudes.square() * settings.radio.power_over_noise))
