"""What a frame's symbols can carry: pilots, short blocks, and rates that the BS must choose before it knows.

The short-block terms are the normal approximations of Polyanskiy, Poor and Verdu (2010) for the user, and of Yang,
Schaefer and Poor (2019) for the eavesdropper.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import torch
from torch import Tensor

from startwin_core.tensors import constant
from twin.settings import TwinSettings

ERROR_QUANTILE, LEAK_QUANTILE = (-NormalDist().inv_cdf(chance) for chance in (1e-5, 1e-3))
MARGINS_DB, EXACT_MARGINS_DB = (2.0, 6.0), (0.01, 0.01)
"""The built-in rule takes a user's SINR as this much lower than expected, and an eavesdropper's as this much higher."""
ROUNDING = 1 - 1e-5
"""So that the difference of the two rates covers a faint eavesdropper's, however they are rounded."""
SPARE_TO_REDUNDANCY = 0.5
"""Of the rate that the data leaves unused. The rest lowers the code rate."""


@dataclass(frozen=True)
class Coding:
    data_share: float = 1.0
    """Of the symbols, after the pilots."""
    symbols: float | None = None
    """Of a block, where it counts as short."""

    @classmethod
    def of(cls, settings: TwinSettings) -> Self:
        share = settings.data_share
        return cls(share, share * settings.frame_symbols if settings.radio.chooses_rates else None)

    def rates(self, nats: Tensor, part: Tensor | float = 1.0) -> Tensor:
        """From the user's and the eavesdropper's capacity, [..., 2, users], for a block with `part` of the symbols."""
        if self.symbols is not None:
            dispersion = -(-2 * nats).expm1()
            spread = (dispersion / (self.symbols * part + 1e-6) + 1e-16).sqrt() * (nats > 0)
            nats = nats.addcmul(spread, constant(((-ERROR_QUANTILE,), (LEAK_QUANTILE,)), nats.device)).relu()
        return nats if self.data_share == 1 else nats * self.data_share

    def capacity_needed(self, goal_nats: Tensor) -> Tensor:
        """About the secrecy capacity that carries this rate."""
        nats = goal_nats / self.data_share
        return (
            nats if self.symbols is None else nats + (nats > 0) * (ERROR_QUANTILE + LEAK_QUANTILE) / self.symbols**0.5
        )


def built_in_margins_db(settings: TwinSettings, device: torch.device) -> Tensor:
    """[2, 1]: of the users, and of the eavesdroppers."""
    return constant(MARGINS_DB if settings.hides_truth else EXACT_MARGINS_DB, device).unsqueeze(-1)


def choose_rates(rate_bps: Tensor, leak_bps: Tensor, queue: Tensor, settings: TwinSettings) -> tuple[Tensor, Tensor]:
    """The code rate and the data rate, from the rates that are expected once the margins are taken off."""
    room_bps = (ROUNDING * rate_bps - leak_bps).relu()
    data_bps = room_bps.minimum(queue * settings.packet_bps)
    code_bps = rate_bps - (1 - SPARE_TO_REDUNDANCY) * (room_bps - data_bps)
    return code_bps * (data_bps > 0), data_bps
