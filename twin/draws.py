"""An episode's fading, shadowing, estimation errors and arrivals. No action, batch size or device changes them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import count

import torch
from torch import Tensor

from bridge.episodes import Episode, Purpose, stream_keys
from startwin_core.gaussians import fill_gaussians
from twin.channel import doppler
from twin.channel.doppler import Waves
from twin.channel.fading import Scatter
from twin.channel.shadowing import GAUSSIANS_A_WAVE, WAVES, ShadowField
from twin.settings import TwinSettings

VALUES_AT_ONCE = 2**15
"""Small batches draw several slots in one call."""
KEY_FLIPS = 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D
"""Arbitrary bits, which turn a stream's key into those of two more."""


class Draws:
    """Each iterator gives the next slot's values for every episode. Fading is drawn only when it is asked for."""

    def __init__(self, episodes: Sequence[Episode], settings: TwinSettings, device: torch.device) -> None:
        self._keys = keys = partial(_stream_keys, episodes, device)
        self.scatter = _links(partial(keys, "fading"), settings)
        """The CN(0, 1) parts of eqs. 10-14."""
        self.estimation_error = _links(partial(keys, "estimation"), settings)
        """The same for eq. 16."""
        self.arrivals = _poisson(keys("arrivals"), settings)
        """Packets (eq. 31): [episodes, users]."""
        self._slots, self._links = settings.episode.slots, 1 + 2 * settings.vehicles.seats

    @cached_property
    def jitter(self) -> Iterator[Tensor]:
        """Standard Gaussians for the roll, the pitch and the yaw: [episodes, 3]."""
        return iter(_gaussians(self._keys("jitter"), 0, self._slots, 2, 1.0).flatten(-2)[..., :3])

    @cached_property
    def waves(self) -> Iterator[Waves]:
        """In place of `scatter`, under Doppler."""
        keys = self._keys("doppler")
        for slot in count():
            shifts = torch.special.ndtr(_gaussians(keys, slot, 1, self._links, 1.0)[0])
            yield Waves.of([next(self.scatter) for _ in range(doppler.WAVES)], shifts)

    @cached_property
    def shadow_field(self) -> ShadowField:
        gaussians = _gaussians(self._keys("shadowing"), 0, 1, GAUSSIANS_A_WAVE * WAVES // 2, 1.0)
        return ShadowField.of(gaussians.view(-1, GAUSSIANS_A_WAVE, WAVES))


def _stream_keys(episodes: Sequence[Episode], device: torch.device, purpose: Purpose) -> Tensor:
    return torch.from_numpy(stream_keys(episodes, purpose)).to(device)


def _gaussians(keys: Tensor, first_slot: int, slots: int, pairs: int, deviation: float) -> Tensor:
    out = torch.empty(slots, len(keys), pairs, 2, device=keys.device)
    fill_gaussians(out, keys, first_slot, deviation)
    return out


def _links(make_keys: Callable[[], Tensor], settings: TwinSettings) -> Iterator[Scatter]:
    """Each part has its own stream, so more elements leave the direct links, and more antennas leave the first."""
    keys, cars, slots = make_keys(), settings.vehicles.seats, settings.episode.slots
    elements, more = settings.surface.elements, settings.radio.bs_antennas - 1
    parts = [_circular(keys, (cars,), slots), _circular(~keys, (1 + cars, elements), slots)]
    if more:
        parts += [
            _circular(keys ^ flip, (more, size), slots) for flip, size in zip(KEY_FLIPS, (cars, elements), strict=True)
        ]
    yield from map(Scatter, *parts)


def _circular(keys: Tensor, shape: tuple[int, ...], most_slots: int) -> Iterator[Tensor]:
    slots = min(max(1, VALUES_AT_ONCE // (len(keys) * math.prod(shape))), most_slots)
    for first in count(0, slots):
        values = _gaussians(keys, first, slots, math.prod(shape), math.sqrt(0.5))
        yield from torch.view_as_complex(values).unflatten(-1, shape)


def _poisson(keys: Tensor, settings: TwinSettings) -> Iterator[Tensor]:
    episode, busy = settings.episode, settings.episode.frames - settings.quiet_frames
    least, thresholds = _poisson_thresholds(settings.service.arrival_rate * (episode.frames / busy), keys.device)
    gaussians = _gaussians(keys, 0, episode.all_frames, settings.vehicles.users, 1.0)
    arrivals = torch.bucketize(gaussians[..., 0].contiguous(), thresholds) + least
    arrivals.unflatten(0, (episode.slots, -1))[:, busy:] = 0
    return iter(arrivals)


@cache
def _poisson_thresholds(mean: float, device: torch.device) -> tuple[float, Tensor]:
    """The lowest count that can occur, and the standard Gaussian's quantile above which each count is exceeded."""
    reach = 8 * math.sqrt(mean) + 12
    counts = torch.arange(max(0, int(mean - reach)), int(mean + reach), dtype=torch.float64)
    chances = (counts * math.log(mean) - mean - torch.lgamma(counts + 1)).softmax(dim=0)
    return float(counts[0]), torch.special.ndtri(chances.cumsum(dim=0).clamp(max=1)).float().to(device)
