"""Which cars are the users and which the eavesdroppers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bridge.episodes import Episode, stream_keys
from bridge.settings import VehicleSettings
from bridge.traffic.cars import MAY_EAVESDROP, MAY_USE, Cars
from startwin_core.gaussians import scramble
from startwin_core.kernels import compiled


class Seating:
    """Seats a seeded draw of the cars, users first. A seat whose car leaves is empty for a slot, then refilled."""

    def __init__(self, episodes: Sequence[Episode], vehicles: VehicleSettings) -> None:
        self._vehicles, self._salt = vehicles, stream_keys(episodes, "seats")
        self._held = np.zeros((len(episodes), vehicles.seats), np.int64)

    def update(self, cars: Cars) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """For the next stretch of slots, each seat's car number [slots, episodes, seats] and antenna [..., 3].

        An empty seat has zeros. Where the cars' sizes are known, each antenna is on its roof.
        """
        seated = np.zeros((cars.number.shape[1], *self._held.shape), np.int64)
        xyz_m, vehicles = np.zeros((*seated.shape, 3), np.float32), self._vehicles
        number, xy_m = np.ascontiguousarray(cars.number), np.ascontiguousarray(cars.xy_m)
        height_m = (
            np.full(number.shape, vehicles.height_m, np.float32) if cars.size_m is None else cars.size_m[..., 2].copy()
        )
        _reseat(seated, xyz_m, self._held, number, xy_m, height_m, self._salt, vehicles.users)
        return seated, xyz_m


@compiled
def _find(numbers: NDArray, number: int, likely: int) -> int:
    if 0 <= likely < len(numbers) and numbers[likely] == number:
        return likely
    for car in range(len(numbers)):
        if numbers[car] == number:
            return car
    return -1


@compiled
def _draw(numbers: NDArray, taken: NDArray, salt: int, for_user: bool) -> int:
    """The free car that comes first in the episode's draw, whatever order SUMO lists the cars in.

    Eavesdroppers come from the other end of the draw, so their number does not change the users.
    """
    role, flip = (MAY_USE, np.uint64(0)) if for_user else (MAY_EAVESDROP, ~np.uint64(0))
    found, best = -1, np.uint64(0)
    for car in range(len(numbers)):
        rank = scramble(np.uint64(numbers[car]) + np.uint64(salt)) ^ flip
        if numbers[car] & role and not taken[car] and rank >= best:
            found, best = car, rank
    return found


@compiled
def _reseat(
    seated: NDArray,
    xyz_m: NDArray,
    held: NDArray,
    number: NDArray,
    xy_m: NDArray,
    height_m: NDArray,
    salt: NDArray,
    users: int,
) -> None:
    slots, episodes, seats = seated.shape
    taken, column = np.zeros(number.shape[2], np.bool_), np.zeros(seats, np.int64)
    for episode in range(episodes):
        for slot in range(slots):
            numbers = number[episode, slot]
            taken[:] = False
            for seat in range(seats):
                column[seat] = _find(numbers, held[episode, seat], column[seat]) if held[episode, seat] else -1
                if column[seat] >= 0:
                    taken[column[seat]] = True
            for seat in range(seats):
                car = column[seat] if held[episode, seat] else _draw(numbers, taken, salt[episode], seat < users)
                held[episode, seat] = seated[slot, episode, seat] = numbers[car] if car >= 0 else 0
                if car >= 0:
                    taken[car] = True
                    for axis in range(2):
                        xyz_m[slot, episode, seat, axis] = xy_m[episode, slot, car, axis]
                    xyz_m[slot, episode, seat, 2] = height_m[episode, slot, car]
