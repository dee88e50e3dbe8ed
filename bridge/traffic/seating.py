"""Which cars are the users and which the eavesdroppers."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bridge.episodes import Episode, stream_keys
from bridge.settings import VehicleSettings
from bridge.traffic.cars import MAY_EAVESDROP, MAY_USE, Cars
from startwin_core.gaussians import scramble
from startwin_core.kernels import Kernel, compiled, place


class Seating:
    """Seats a seeded draw of the cars, users first. A seat whose car leaves is empty for a slot, then refilled."""

    def __init__(
        self, episodes: Sequence[Episode], rows: NDArray[np.int64], vehicles: VehicleSettings, device: torch.device
    ) -> None:
        """`rows` gives each episode's place on the first axis of the cars, where several may share one."""
        self._vehicles, self._device = vehicles, device
        held, column = np.zeros((2, len(episodes), vehicles.seats), np.int64)
        self._state = place((held, column, rows, stream_keys(episodes, "seats"), vehicles.users), device)
        self._shape = held.shape

    def update(self, cars: Cars) -> tuple[Tensor, Tensor]:
        """For the next stretch of slots, each seat's car number [slots, episodes, seats] and antenna [..., 3].

        An empty seat has zeros. Where the cars' sizes are known, each antenna is on its roof.
        """
        _, slots, most = shape = cars.number.shape
        seated = torch.zeros(slots, *self._shape, dtype=torch.int64, device=self._device)
        xyz_m = torch.zeros(*seated.shape, 3, device=self._device)
        height_m = np.full(shape, self._vehicles.height_m, np.float32) if cars.size_m is None else cars.size_m[..., 2]
        parts = cars.number, cars.xy_m, height_m, np.zeros((self._shape[0], most), np.bool_)
        _reseat(seated, xyz_m, fixed=place(tuple(map(np.ascontiguousarray, parts)), self._device) + self._state)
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


@Kernel
def _reseat(
    worker: int,
    workers: int,
    seated: NDArray,
    xyz_m: NDArray,
    number: NDArray,
    xy_m: NDArray,
    height_m: NDArray,
    all_taken: NDArray,
    held: NDArray,
    columns: NDArray,
    rows: NDArray,
    salt: NDArray,
    users: int,
) -> None:
    slots, episodes, seats = seated.shape
    for episode in range(worker, episodes, workers):
        row, taken, column = rows[episode], all_taken[episode], columns[episode]
        for slot in range(slots):
            numbers = number[row, slot]
            for car in range(len(taken)):
                taken[car] = False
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
                        xyz_m[slot, episode, seat, axis] = xy_m[row, slot, car, axis]
                    xyz_m[slot, episode, seat, 2] = height_m[row, slot, car]
