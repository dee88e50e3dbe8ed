"""Smooth stand-ins for the reward's indicators. Gradients use them; no reported figure does."""

import torch
from torch import Tensor

from twin.service.reward import Indicator


def smooth_indicator(sharpness: Tensor | float) -> Indicator:
    """A step at the threshold, smoothed on a logarithmic scale so that values far below it still have a gradient."""

    def indicator(value: Tensor, threshold: float) -> Tensor:
        ratio = value / threshold
        return torch.sigmoid(sharpness * ratio.clamp(min=1e-3).log()).add(ratio.clamp(max=0).tanh(), alpha=0.05)

    return indicator
