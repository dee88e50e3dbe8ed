"""Smooth stand-ins for the reward's indicators. Gradients use them; no reported figure does."""

import torch
from torch import Tensor

from twin.slot import Indicator


def smooth_indicator(sharpnesses: tuple[float, float], progress: float) -> Indicator:
    """A step at the threshold, smoothed on a logarithmic scale so that values far below it still have a gradient.

    It sharpens from the first value to the second as `progress` runs from 0 to 1.
    """
    sharpness = sharpnesses[0] * (sharpnesses[1] / sharpnesses[0]) ** progress

    def indicator(value: Tensor, threshold: float) -> Tensor:
        ratio = value / threshold
        return torch.sigmoid(sharpness * ratio.clamp(min=1e-3).log()) + 0.05 * ratio.clamp(max=0).tanh()

    return indicator
