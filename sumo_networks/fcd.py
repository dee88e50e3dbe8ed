"""SUMO's floating-car data: where every vehicle was at each time."""

from array import array
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from sumo_networks.errors import InputError
from sumo_networks.xml_files import elements

CAR_LENGTH_M = 5.0
"""SUMO's default, used where nothing gives a vehicle's length."""
TELEPORT_SLACK_M = 15.0
MAX_ACCELERATION_MPS2 = 5.0
MAX_SPEED_MPS = 60.0


def roof_xy(bumper_xy: NDArray, angle_deg: NDArray, length: NDArray) -> NDArray[np.float64]:
    """The middle of the roof. SUMO gives the front bumper, and a heading clockwise from north."""
    heading = np.radians(angle_deg)
    return bumper_xy - (length / 2)[:, None] * np.stack([np.sin(heading), np.cos(heading)], axis=1)


@dataclass(frozen=True)
class Fcd:
    """One row for each vehicle at each time step, in order of time."""

    times_s: NDArray[np.float64]
    """[steps]."""
    ids: NDArray[np.str_]
    types: NDArray[np.str_]
    """[vehicles]."""
    step: NDArray[np.int64]
    vehicle: NDArray[np.int64]
    xy: NDArray[np.float64]
    angle_deg: NDArray[np.float64]
    speed_mps: NDArray[np.float64]
    """NaN where the file does not give it, as for the angle."""

    def rows(self, keep: NDArray[np.bool_]) -> Self:
        return replace(
            self, **{name: getattr(self, name)[keep] for name in ("step", "vehicle", "xy", "angle_deg", "speed_mps")}
        )

    def teleports(self) -> NDArray[np.bool_]:
        """The rows at which a vehicle has just jumped. `xy` must be in metres."""
        order = np.argsort(self.vehicle, kind="stable")
        before, after = order[:-1], order[1:]
        seconds = self.times_s[self.step[after]] - self.times_s[self.step[before]]
        speed_mps = np.nan_to_num(np.maximum(self.speed_mps[before], self.speed_mps[after]), nan=MAX_SPEED_MPS)
        reach_m = (speed_mps + MAX_ACCELERATION_MPS2 * seconds) * seconds + TELEPORT_SLACK_M
        jumped = np.linalg.norm(self.xy[after] - self.xy[before], axis=1) > reach_m
        same = (self.vehicle[before] == self.vehicle[after]) & (self.step[after] - self.step[before] == 1)
        return np.bincount(after[jumped & same], minlength=len(order)) > 0

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as arrays:
                return cls(**arrays)
        except (BadZipFile, EOFError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Build the site again.") from None


def read_fcd(path: Path, begin_s: float | None = None, end_s: float | None = None) -> Fcd:
    """Read what `sumo --fcd-output` wrote. Coordinates stay as they are in the file."""
    from sumolib.miscutils import parseTime

    stream = elements(path)
    if (tag := next(stream).tag) != "fcd-export":
        raise InputError(f"{path} is not SUMO floating-car data: it starts with <{tag}>, not <fcd-export>.")
    times_s: list[float] = []
    vehicles: dict[str, tuple[int, str]] = {}
    rows = array("d")
    try:
        for timestep in stream:
            time_s = parseTime(timestep.attrib["time"]) if timestep.tag == "timestep" else None
            if time_s is None or time_s < (begin_s or 0):
                continue
            if end_s is not None and time_s > end_s:
                break
            for car in timestep.iterfind("vehicle"):
                number, _ = vehicles.setdefault(car.attrib["id"], (len(vehicles), car.get("type", "")))
                values = (car.attrib["x"], car.attrib["y"], car.get("angle", "nan"), car.get("speed", "nan"))
                rows.extend((len(times_s), number, *map(float, values)))
            times_s.append(time_s)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} lacks a time, id, x or y, or has one that is no number: {error}") from None
    table = np.array(rows).reshape(-1, 6)
    return Fcd(
        times_s=np.array(times_s),
        ids=np.array(list(vehicles), dtype=str),
        types=np.array([kind for _, kind in vehicles.values()], dtype=str),
        step=table[:, 0].astype(np.int64),
        vehicle=table[:, 1].astype(np.int64),
        xy=table[:, 2:4],
        angle_deg=table[:, 4],
        speed_mps=table[:, 5],
    )
