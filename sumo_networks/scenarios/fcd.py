"""SUMO's floating-car data: where every vehicle was at each time."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from startwin_core.errors import InputError

CAR_LENGTH_M = 5.0
"""SUMO's default, used where nothing gives a vehicle's length."""
TELEPORT_SLACK_M = 15.0
MAX_ACCELERATION_MPS2 = 5.0
MAX_SPEED_MPS = 60.0


def roof_xy(bumper_xy: NDArray, angle_deg: NDArray, length: NDArray) -> NDArray[np.float64]:
    """The middle of the roof. SUMO gives the front bumper, and a heading clockwise from north."""
    return bumper_xy - ahead(angle_deg, length / 2)


def ahead(angle_deg: NDArray, size: NDArray) -> NDArray[np.float64]:
    """Vectors of these sizes along SUMO's headings, east and north."""
    heading = np.radians(angle_deg)
    return size[:, None] * np.stack([np.sin(heading), np.cos(heading)], axis=1)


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
        before, after = self._moves()
        seconds = self.times_s[self.step[after]] - self.times_s[self.step[before]]
        speed_mps = np.nan_to_num(np.maximum(self.speed_mps[before], self.speed_mps[after]), nan=MAX_SPEED_MPS)
        reach_m = (speed_mps + MAX_ACCELERATION_MPS2 * seconds) * seconds + TELEPORT_SLACK_M
        jumped = np.linalg.norm(self.xy[after] - self.xy[before], axis=1) > reach_m
        return np.bincount(after[jumped], minlength=len(self.xy)) > 0

    def standing(self) -> NDArray[np.bool_]:
        """The rows at which a vehicle is where it was a step before, or will be a step later."""
        before, after = self._moves()
        still = (self.xy[before] == self.xy[after]).all(axis=1)
        return np.bincount(np.concatenate([before[still], after[still]]), minlength=len(self.xy)) > 0

    def velocities_mps(self) -> NDArray[np.float64]:
        """The file's own speeds and headings or, where it lacks one, those of a move. `xy` must be in metres."""
        before, after = self._moves()
        driven = ~self.teleports()[after]
        before, after = before[driven], after[driven]
        seconds = self.times_s[self.step[after]] - self.times_s[self.step[before]]
        moved = np.zeros_like(self.xy)
        moved[before] = (self.xy[after] - self.xy[before]) / seconds[:, None]
        moved[after] = moved[before]
        speed_mps = np.where(np.isnan(self.speed_mps), np.linalg.norm(moved, axis=1), self.speed_mps)
        return ahead(np.where(np.isnan(self.angle_deg), np.degrees(np.arctan2(*moved.T)), self.angle_deg), speed_mps)

    def _moves(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The pairs of rows that hold one vehicle at two successive steps."""
        order = np.argsort(self.vehicle, kind="stable")
        before, after = order[:-1], order[1:]
        same = (self.vehicle[before] == self.vehicle[after]) & (self.step[after] - self.step[before] == 1)
        return before[same], after[same]

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as arrays:
                return cls(**arrays)
        except (BadZipFile, EOFError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Build the site again.") from None
