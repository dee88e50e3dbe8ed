"""Which cars are the users and which the eavesdroppers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bridge.episodes import Episode
from bridge.jit import kernel
from bridge.settings import VehicleSettings
from bridge.traffic import MAY_SPY, MAY_USE, Cars


class Seating:
    """Seats a seeded draw of the cars, users first. A seat whose car leaves is empty for a slot, then refilled."""

    def __init__(self, episodes: Sequence[Episode], vehicles: VehicleSettings) -> None:
        self._vehicles = vehicles
        self._salt = np.array([episode.rng("seats").integers(2**63) for episode in episodes], dtype=np.uint64)
        self._seated = np.zeros((len(episodes), vehicles.seats), np.int64)

    def update(self, cars: Cars) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Each seat's car number [episodes, seats] and antenna [episodes, seats, 3]; zeros for an empty seat."""
        xyz_m = np.zeros((*self._seated.shape, 3), np.float32)
        number, xy_m = np.ascontiguousarray(cars.number), np.ascontiguousarray(cars.xy_m)
        _reseat(self._seated, xyz_m, number, xy_m, self._salt, self._vehicles.users, self._vehicles.height_m)
        return self._seated.copy(), xyz_m


@kernel
def _rank(number: int, salt: np.uint64) -> np.uint64:
    """SplitMix64: a car's place in the episode's draw, whatever order SUMO lists the cars in."""
    mixed = np.uint64(number) + salt
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel
def _reseat(
    seated: NDArray, xyz_m: NDArray, number: NDArray, xy_m: NDArray, salt: NDArray, users: int, height_m: float
) -> None:
    cars = number.shape[1]
    for episode in range(len(seated)):
        taken = np.zeros(cars, np.bool_)
        column = np.full(seated.shape[1], -1)
        for seat, held in enumerate(seated[episode]):
            for car in range(cars if held else 0):
                if number[episode, car] == held:
                    column[seat], taken[car] = car, True
                    break
        for seat, held in enumerate(seated[episode]):
            if held == 0:
                # Eavesdroppers come from the other end of the draw, so their number does not change the users.
                role, flip = (MAY_USE, np.uint64(0)) if seat < users else (MAY_SPY, ~np.uint64(0))
                best = np.uint64(0)
                for car in range(cars):
                    rank = _rank(number[episode, car], salt[episode]) ^ flip
                    if number[episode, car] & role and not taken[car] and rank >= best:
                        column[seat], best = car, rank
            car = column[seat]
            seated[episode, seat] = number[episode, car] if car >= 0 else 0
            if car >= 0:
                taken[car] = True
                xyz_m[episode, seat, 0], xyz_m[episode, seat, 1] = xy_m[episode, car, 0], xy_m[episode, car, 1]
                xyz_m[episode, seat, 2] = height_m
