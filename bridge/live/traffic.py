"""Traffic from a running SUMO, in lockstep."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np

from bridge.episodes import Episode
from bridge.live.sumo import Sumo
from bridge.settings import PLACES_ONLY, Details
from bridge.traffic.cars import Cars, Traffic, car_number
from sumo_networks.scenarios.fcd import ahead, roof_xy
from sumo_networks.site import Site

# TraCI's codes, which are part of its protocol. Importing them would import SUMO.
_VEHICLES, _POSITION, _ANGLE, _SPEED = 0xA4, 0x42, 0x43, 0x40
_SIZES = _LENGTH, _WIDTH, _HEIGHT = 0x44, 0x4D, 0xBC
_MIDDLE = "startwin.middle"
LONGEST_VEHICLE_M = 200.0
"""SUMO places a vehicle by its front, and we by its middle. A longer one counts only once its front is near."""


class Demand(Protocol):
    """What puts cars on the roads, and keeps SUMO's clock."""

    def begin(self, sumo: Sumo, episode: Episode) -> None:
        """Bring SUMO to one slot before the episode's first."""

    def advance(self, sumo: Sumo) -> None:
        """Run SUMO for one slot."""


def _teleported(api: Any) -> Collection[str]:
    return api.simulation.getStartingTeleportIDList()


class CarReader:
    """Reads the cars of a running simulation with one subscription.

    `absent` names those that count as having left: by default, those that teleported since the last slot.
    """

    def __init__(
        self,
        site: Site,
        number_of: Callable[[str], int] = car_number,
        absent: Callable[[Any], Collection[str]] = _teleported,
        details: Details = PLACES_ONLY,
    ) -> None:
        self._info, self._absent, self._details = site.info, absent, details
        self._number_of = lru_cache(maxsize=2**16)(number_of)

    def subscribe(self, api: Any, nearby: bool = False) -> None:
        """Asking only for the vehicles `nearby` is quicker in a large network, but adds a point to the simulation."""
        more = [_SPEED] * self._details.velocities + [_WIDTH, _HEIGHT] * self._details.bodies
        self._around, reach_m = ("simulation", ""), 0.0
        if nearby:
            corner, middle = self._info.frame.to_net(np.outer([0, 0.5], [self._info.size_m] * 2))
            self._around, reach_m = ("poi", _MIDDLE), math.dist(corner, middle) + LONGEST_VEHICLE_M / 2
            api.poi.add(_MIDDLE, *map(float, middle), (0, 0, 0, 0))
        domain, name = self._around
        getattr(api, domain).subscribeContext(name, _VEHICLES, reach_m, [_POSITION, _ANGLE, _LENGTH, *more])

    def read(self, api: Any) -> Cars:
        """The cars in the service area."""
        domain, name = self._around
        cars = getattr(api, domain).getContextSubscriptionResults(name) or {}
        if absent := self._absent(api):
            cars = {name: car for name, car in cars.items() if name not in absent}
        values = chain.from_iterable((*car[_POSITION], car[_ANGLE], car[_LENGTH]) for car in cars.values())
        rows = np.fromiter(values, float, 4 * len(cars)).reshape(-1, 4)
        vectors = {"xy_m": self._info.frame.from_net(roof_xy(rows[:, :2], rows[:, 2], rows[:, 3]))}
        if self._details.velocities:
            vectors["velocity_mps"] = ahead(rows[:, 2], np.array([car[_SPEED] for car in cars.values()]))
        if self._details.bodies:
            vectors["heading"] = ahead(rows[:, 2], np.ones(len(cars)))
            vectors["size_m"] = np.array([[car[size] for size in _SIZES] for car in cars.values()]).reshape(-1, 3)
        number = np.fromiter(map(self._number_of, cars), np.int64, len(cars))
        return Cars.inside(self._info.size_m, number, **vectors)


class LiveTraffic(Traffic):
    """SUMO takes its next step only when the next slot is asked for."""

    def __init__(self, sumo: Sumo, demand: Demand, reader: CarReader, slots: int) -> None:
        self.sumo = sumo
        self._demand, self._reader, self._slots = demand, reader, slots

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        (episode,) = episodes
        with self.sumo.guard():
            self._demand.begin(self.sumo, episode)
            self._reader.subscribe(self.sumo.api)
            for _ in range(self._slots):
                self._demand.advance(self.sumo)
                yield self._reader.read(self.sumo.api)[None, None]


class TrafficAhead(Traffic):
    """The same from a SUMO in another process, which steps while we compute. No action changes the traffic.

    `stream` gives the slots of an episode, and of as many of the next ones as it can.
    """

    def __init__(self, stream: Callable[[Episode], Iterator[Cars]], slots: int) -> None:
        self._stream, self._slots = stream, slots
        self._coming: Iterator[Cars] = iter(())
        self._expected: Episode | None = None

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        (episode,), expected, self._expected = episodes, self._expected, None
        if episode != expected or (first := next(self._coming, None)) is None:
            first = next(coming := self._stream(episode))
            self._coming = coming
        for slot, cars in enumerate(chain([first], islice(self._coming, self._slots - 1)), start=1):
            self._expected = episode.following if slot == self._slots else None
            yield cars


class ParallelLiveTraffic(Traffic):
    """Several live simulations, one for each episode, stepped together."""

    def __init__(self, simulations: Sequence[Traffic]) -> None:
        self._simulations = simulations

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        plays = [live.play([episode]) for live, episode in zip(self._simulations, episodes, strict=True)]
        for slot in zip(*plays, strict=True):
            yield Cars.stack([cars[0] for cars in slot])
