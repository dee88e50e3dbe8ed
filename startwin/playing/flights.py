"""The flights of the first test episodes, small enough to store with a result."""

import math
from typing import Any

import torch
from torch import Tensor

from twin.environment import Step

FLIGHTS = 3
MAX_PLACES, MAX_CAR_PLACES = 300, 1000
Flight = dict[str, list[Any]]


class FlightRecorder:
    """Call it with each step of an evaluation. Long episodes are thinned."""

    def __init__(self) -> None:
        self.flights: list[Flight] = []

    def __call__(self, step: Step) -> None:
        settings, truth = step.scene.settings, step.truth
        if not step.index:
            self._begun: list[Flight] = [
                {"uav_xyz_m": [], "users_xy_m": [], "eavesdroppers_xy_m": []}
                for _ in truth.queue[: FLIGHTS - len(self.flights)]
            ]
            self.flights += self._begun
        slots, users = settings.episode.slots, settings.vehicles.users
        for row, flight in enumerate(self._begun):
            if not truth.frame and not truth.slot % math.ceil(slots / MAX_PLACES):
                flight["uav_xyz_m"].append(_rounded(truth.uav_xyz_m[row]))
            if not truth.frame and not truth.slot % math.ceil(slots * settings.vehicles.seats / MAX_CAR_PLACES):
                for key, seats in (("users_xy_m", slice(users)), ("eavesdroppers_xy_m", slice(users, None))):
                    flight[key] += _rounded(truth.vehicle_xyz_m[row, seats, :2][truth.active[row, seats]])
            if step.ends_episode:
                flight["uav_xyz_m"].append(_rounded(step.next_uav_xyz_m[row]))


def _rounded(places_m: Tensor) -> list[Any]:
    return places_m.to("cpu", torch.float64).round(decimals=1).tolist()
