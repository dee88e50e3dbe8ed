"""An episode's fading, estimation errors and arrivals. No action, batch size or device changes them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bridge.episodes import Episode
from twin.channel import Links
from twin.settings import TwinSettings


class Draws:
    """Each call gives the next slot's values for every episode."""

    def __init__(self, episodes: Sequence[Episode], settings: TwinSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._fading = [episode.rng("fading") for episode in episodes]
        self._errors = [episode.rng("estimation") for episode in episodes if settings.radio.csi_error]
        shape = (settings.episode.slots, settings.vehicles.users)
        arrivals = [episode.rng("arrivals").poisson(settings.service.arrival_rate, shape) for episode in episodes]
        self._arrivals = iter(torch.from_numpy(np.stack(arrivals, axis=1, dtype=np.float32)).to(device))

    def scatter(self) -> Links:
        """The CN(0, 1) parts of eqs. 10-14."""
        return self._gaussians(self._fading)

    def estimation_error(self) -> Links:
        """CN(0, 1), to be scaled as in eq. 16."""
        return self._gaussians(self._errors)

    def arrivals(self) -> Tensor:
        """Poisson packets (eq. 31): [episodes, users]."""
        return next(self._arrivals)

    def _gaussians(self, rngs: list[np.random.Generator]) -> Links:
        cars, elements = self._settings.vehicles.seats, self._settings.surface.elements
        parts = np.empty((len(rngs), cars + elements + cars * elements, 2), np.float32)
        for rng, row in zip(rngs, parts, strict=True):
            rng.standard_normal(dtype=np.float32, out=row)
        parts *= math.sqrt(0.5)
        values = torch.view_as_complex(torch.from_numpy(parts).to(self._device))
        direct, feeder, air = values.split([cars, elements, cars * elements], dim=-1)
        return Links(direct, feeder, air.unflatten(-1, (cars, elements)))
