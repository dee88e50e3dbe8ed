"""Smooth stand-ins for the reward's indicators. Gradients use them; no reported figure does."""

from collections.abc import Callable

import torch
from torch import Tensor

from twin.service.reward import Indicator

RATE_SHARPNESS, LEAST_BPS = 2.0, 1e3
"""Rates are logarithms already, so their ratios stay near 1."""


def smooth_indicator(sharpness: Tensor | float) -> Indicator:
    """A step at the threshold, smoothed on a logarithmic scale so that values far below it still have a gradient."""

    def indicator(value: Tensor, threshold: float) -> Tensor:
        ratio = value / threshold
        return torch.sigmoid(sharpness * ratio.clamp(min=1e-3).log()).add(ratio.clamp(max=0).tanh(), alpha=0.05)

    return indicator


def smooth_within(sharpness: Tensor | float) -> Callable[[Tensor, Tensor], Tensor]:
    """Whether one rate is at most another, by their ratio."""

    def within(rate_bps: Tensor, bound_bps: Tensor) -> Tensor:
        return torch.sigmoid(
            RATE_SHARPNESS * sharpness * ((bound_bps.relu() + LEAST_BPS) / (rate_bps + LEAST_BPS / 2)).log()
        )

    return within
