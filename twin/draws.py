"""An episode's fading, shadowing, estimation errors and arrivals. No action, batch size or device changes them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import count

import torch
from torch import Tensor

from bridge.episodes import Episode, Purpose, stream_keys
from startwin_core.gaussians import fill_gaussians
from twin.channel.fading import Scatter
from twin.channel.shadowing import GAUSSIANS_A_WAVE, WAVES, ShadowField
from twin.settings import TwinSettings

VALUES_AT_ONCE = 2**15
"""Small batches draw several slots in one call."""


class Draws:
    """Each iterator gives the next slot's values for every episode, and draws nothing until it is asked."""

    def __init__(self, episodes: Sequence[Episode], settings: TwinSettings, device: torch.device) -> None:
        self._episodes, self._settings, self._device = episodes, settings, device
        self.scatter = self._links("fading")
        """The CN(0, 1) parts of eqs. 10-14."""
        self.estimation_error = self._links("estimation")
        """The same for eq. 16."""
        self.arrivals = self._poisson()
        """Packets (eq. 31): [episodes, users]."""

    @cached_property
    def shadow_field(self) -> ShadowField:
        gaussians = self._gaussians(self._keys("shadowing"), 0, 1, GAUSSIANS_A_WAVE * WAVES // 2, 1.0)
        return ShadowField.of(gaussians.view(-1, GAUSSIANS_A_WAVE, WAVES))

    def _keys(self, purpose: Purpose) -> Tensor:
        return torch.from_numpy(stream_keys(self._episodes, purpose)).to(self._device)

    def _gaussians(self, keys: Tensor, first_slot: int, slots: int, pairs: int, deviation: float) -> Tensor:
        out = torch.empty(slots, len(keys), pairs, 2, device=self._device)
        fill_gaussians(out, keys, first_slot, deviation)
        return out

    def _links(self, purpose: Purpose) -> Iterator[Scatter]:
        """The direct links have their own stream, so that the number of elements does not change them."""
        keys, cars = self._keys(purpose), self._settings.vehicles.seats
        hops = self._circular(~keys, (1 + cars, self._settings.surface.elements))
        yield from map(Scatter, self._circular(keys, (cars,)), hops)

    def _circular(self, keys: Tensor, shape: tuple[int, ...]) -> Iterator[Tensor]:
        slots = min(max(1, VALUES_AT_ONCE // (len(keys) * math.prod(shape))), self._settings.episode.slots)
        for first in count(0, slots):
            values = self._gaussians(keys, first, slots, math.prod(shape), math.sqrt(0.5))
            yield from torch.view_as_complex(values).unflatten(-1, shape)

    def _poisson(self) -> Iterator[Tensor]:
        settings = self._settings
        least, thresholds = _poisson_thresholds(settings.service.arrival_rate, self._device)
        gaussians = self._gaussians(self._keys("arrivals"), 0, settings.episode.slots, settings.vehicles.users, 1.0)
        return iter(torch.bucketize(gaussians[..., 0].contiguous(), thresholds) + least)


@cache
def _poisson_thresholds(mean: float, device: torch.device) -> tuple[float, Tensor]:
    """The lowest count that can occur, and the standard Gaussian's quantile above which each count is exceeded."""
    reach = 8 * math.sqrt(mean) + 12
    counts = torch.arange(max(0, int(mean - reach)), int(mean + reach), dtype=torch.float64)
    chances = (counts * math.log(mean) - mean - torch.lgamma(counts + 1)).softmax(dim=0)
    return float(counts[0]), torch.special.ndtri(chances.cumsum(dim=0).clamp(max=1)).float().to(device)
