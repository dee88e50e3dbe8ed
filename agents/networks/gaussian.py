"""The squashed Gaussian that every actor samples from."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Gaussian(NamedTuple):
    mean: Tensor
    spread: Tensor
    """A network's output, which `log_std` bounds."""

    @property
    def log_std(self) -> Tensor:
        """Between -6 and 0."""
        return 3 * (self.spread + 0.5).tanh() - 3

    def squashed(self, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """A sample through tanh, and its log density. Without a generator, the mean through tanh."""
        if generator is None:
            return self.mean.tanh(), torch.zeros_like(self.mean)
        log_std, noise = self.log_std, torch.randn(self.mean.shape, generator=generator, device=self.mean.device)
        raw = torch.addcmul(self.mean, log_std.exp(), noise)
        log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # Of tanh, without cancellation.
        return raw.tanh(), log_density(noise, log_std) - log_slope


def log_density(noise: Tensor, log_std: Tensor) -> Tensor:
    """Of a Gaussian sample that lies `noise` deviations from its mean."""
    return -0.5 * noise.square() - 0.5 * math.log(2 * math.pi) - log_std
