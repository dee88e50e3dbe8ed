"""Shadowing as a random field over both ends of a link, so that it depends on the places and not on the way there."""

from typing import Self

import torch
from torch import Tensor

from startwin_core.tensors import tensor_record
from twin.channel.propagation import Rays

WAVES, GAUSSIANS_A_WAVE = 64, 10


@tensor_record
class ShadowField:
    """A sum of plane waves for each episode, Gaussian with unit variance.

    The waves' vectors are Cauchy distributed, so moving either end by x leaves a correlation of exp(-x / distance).
    Cars side by side are therefore shadowed alike.
    """

    vectors: Tensor
    """[episodes, 6, waves], in double precision, since their tails are heavy."""
    amplitudes: Tensor
    """[episodes, 2 waves, 1]: of the cosines, then the sines."""

    @classmethod
    def of(cls, gaussians: Tensor) -> Self:
        """From [episodes, GAUSSIANS_A_WAVE, WAVES] standard Gaussians."""
        along, spread, amplitudes = gaussians.double().split([6, 2, 2], dim=1)
        return cls(along / spread.repeat_interleave(3, dim=1), amplitudes.flatten(1)[..., None] / WAVES**0.5)

    def at(self, rays: Rays, decorrelation_m: Tensor | float) -> Tensor:
        """[episodes, links]."""
        ends_m = torch.cat([rays.start_xyz_m, rays.end_xyz_m], dim=-1).double()
        phases = (ends_m.movedim(-1, 0) / decorrelation_m).movedim(0, -1) @ self.vectors
        return (torch.cat([phases.cos(), phases.sin()], dim=-1) @ self.amplitudes)[..., 0].float()
