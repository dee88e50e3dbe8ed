"""The surface's operating modes: what beta is the reflecting share of. An axis of sides holds reflection first."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor


class SurfaceMode(ABC):
    lit: tuple[tuple[bool, bool], ...] = ((True, True),)
    """For each part of the slot, whether each side radiates."""
    splits_elements = False
    """Whether one element feeds both sides at once, so that its two phases can be coupled."""

    @abstractmethod
    def amplitudes(self, beta: Tensor, elements: int) -> Tensor:
        """Of lossless elements, while their side is lit: [...] -> [..., sides, elements], or 1 where all are alike."""

    def time_shares(self, beta: Tensor) -> Tensor:
        """The share of the slot that each part takes: [...] -> [..., parts]."""
        return torch.ones_like(beta).unsqueeze(-1)

    @cached_property
    def best_amplitudes(self) -> tuple[float, float]:
        """The mean amplitude of each side when beta favours it most. Planners take it for the side's reach."""
        reflected, transmitted = self.amplitudes(torch.tensor([1.0, 0.0]), 1024).mean(dim=-1).amax(dim=0).tolist()
        return reflected, transmitted


def both_sides(beta: Tensor) -> Tensor:
    """beta and 1 - beta: [...] -> [..., sides, 1]."""
    return torch.stack([beta, 1 - beta], dim=-1).unsqueeze(-1)


class EnergySplitting(SurfaceMode):
    """Amplitudes sqrt(beta) and sqrt(1 - beta) (eq. 6). Without the root, eqs. 19-20 radiate more than they receive."""

    splits_elements = True

    def amplitudes(self, beta: Tensor, elements: int) -> Tensor:
        shares = both_sides(beta)
        return shares * shares.clamp(min=1e-20).rsqrt()  # A square root whose gradient is finite at 0.


class ModeSwitching(SurfaceMode):
    """The first beta M elements reflect everything, and the others transmit everything."""

    def amplitudes(self, beta: Tensor, elements: int) -> Tensor:
        reflects, shares = (
            torch.arange(elements, device=beta.device) + 0.5 < elements * beta[..., None],
            both_sides(beta),
        )
        # A beam's amplitude grows with its number of elements, hence this gradient.
        return torch.stack([reflects, ~reflects], dim=-2) + (shares - shares.detach())


class TimeSwitching(SurfaceMode):
    """The whole panel reflects for beta of the slot, then transmits."""

    lit = ((True, False), (False, True))

    def amplitudes(self, beta: Tensor, elements: int) -> Tensor:
        return beta.new_ones((*beta.shape, 2, 1))

    def time_shares(self, beta: Tensor) -> Tensor:
        return both_sides(beta).squeeze(-1)


class ReflectOnly(SurfaceMode):
    """A plain RIS, whatever beta is."""

    def amplitudes(self, beta: Tensor, elements: int) -> Tensor:
        return both_sides(torch.ones_like(beta))
