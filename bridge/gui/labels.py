"""Where the cars' names go, so that they cover neither one another nor a mark."""

import numpy as np
from numpy.typing import NDArray

from bridge.gui.view import View

MAX_NAMES = 24
"""With more cars, names would hide the map."""
_TURNS = np.radians([45, 135, -45, -135, 0, 180, 90, -90, 22, 158, -22, -158, 68, 112, -68, -112])
_OFFSETS = np.concatenate([ring * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]) for ring in (1.1, 1.7, 2.4, 3.2)])
"""In a name's widths and heights, the nearest first."""


def label_places(view: View, size_m: float, shares: tuple[float, float]) -> dict[str, NDArray]:
    """The middle of each name, whose width and height are these shares of the area's side."""
    if len(view.cars) > MAX_NAMES:
        return {}
    name_m, places = np.multiply(shares, size_m), {}
    marks_m = np.array([view.uav_xy_m, view.bs_xy_m, *(car.xy_m for car in view.cars)])
    room_m = np.tile((name_m + name_m[1] * 0.8) / 2, (len(marks_m), 1))
    room_m[:2] += name_m[1] * 0.6
    for car in view.cars:
        tried_m = car.xy_m + _OFFSETS * name_m
        overlap = (1 - np.abs(tried_m[:, None] - marks_m) / room_m).min(axis=-1).clip(min=0).sum(axis=-1)
        outside = (np.abs(tried_m - size_m / 2) > 0.52 * size_m - name_m / 2).any(axis=-1)
        places[car.name] = tried_m[(overlap + 9 * outside).argmin()]
        marks_m, room_m = np.vstack([marks_m, places[car.name]]), np.vstack([room_m, name_m])
    return places
