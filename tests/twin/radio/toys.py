"""A surface mode and an access scheme, each as a newcomer would add it."""

import torch

from twin.radio.access import Access
from twin.radio.modes import SurfaceMode, both_sides


class TransmitOnly(SurfaceMode):
    def amplitudes(self, beta, elements):
        return both_sides(torch.zeros_like(beta))


class HalfCancelled(Access):
    def interference(self, powers, strength):
        return super().interference(powers, strength) / 2
