"""Tracing one gain map, a row of sources at a time, so that a killed command loses little."""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.constants import speed_of_light
from scipy.ndimage import binary_erosion, distance_transform_edt, gaussian_filter

from startwin_core.array_files import read_arrays, write_arrays
from startwin_core.code_digest import code_digest
from startwin_core.errors import InputError
from startwin_core.storage import DamagedError
from sumo_networks.site import Site
from sumo_networks.tracing import gain_maps
from sumo_networks.tracing.gain_maps import CELL_M, LEAST_DB, MOST_DB, STEP_DB, Account, GainMap, Link
from sumo_networks.tracing.solver import Solver

SPACING_M, RAYS = 16.0, 1_000_000
"""For the same time, a finer grid with fewer rays, or a coarser one with more, is further from a fine trace."""
LONE_SOURCE_RAYS = 60
"""A source that stands still gets this many times the rays."""
STREET_M = 5.0
"""Cells this near a lane's middle are kept."""
BLUR_CELLS = 0.6
"""More lowers the noise of the rays, and smears the edges of reflections."""
MAX_ENTRIES = 2**30


class Tracer:
    """The work for one map."""

    def __init__(self, site: Site, link: Link, spacing_m: float, rays: int) -> None:
        self.site, self.link, self._spacing_m, self._rays = site, link, spacing_m, rays
        size_m = site.info.size_m
        middles_m = (np.arange(math.ceil(size_m / CELL_M)) + 0.5) * CELL_M
        self._xy_m = np.stack(np.meshgrid(middles_m, middles_m), axis=-1)
        self._outdoors = self._outdoors_at(link.plane_height_m)
        self._kept = self._outdoors if link.kind == "feeder" else self._streets()
        self._side = 1 if link.source_xy_m else math.ceil(size_m / spacing_m) + 1
        if self._side**2 * (cells := int(self._kept.sum())) > MAX_ENTRIES:
            fits_m = math.ceil(size_m / (math.isqrt(MAX_ENTRIES // cells) - 1))
            raise InputError(
                f"A grid of {spacing_m:g} m over this site would take more than 1 GB. Give --spacing {fits_m} or more."
            )

    @property
    def work(self) -> int:
        """In maps from one place of the grid."""
        return LONE_SOURCE_RAYS if self.link.source_xy_m else self._side**2

    def run(self, solver: Solver, advance: Callable[[float], None]) -> None:
        about = {
            "shapes": gain_maps.shapes_digest(self.site),
            "sionna": solver.rt.__version__,
            "spacing_m": self._spacing_m,
            "rays": self._rays,
        }
        parts = gain_maps.map_path(self.site, self.link).with_suffix(".parts")
        steps, unreached = np.empty((self._kept.sum(), self._side, self._side), np.uint8), 0.0
        for row, sources_m in enumerate(self._sources_m()):
            part = self._row(solver, sources_m, row, parts / f"{row}.safetensors", about, advance)
            steps[:, row] = part["steps"].T
            unreached += part["unreached"].mean() / self._side
        cell_of = (np.cumsum(self._kept, dtype=np.int32).reshape(self._kept.shape) - 1)[_nearest(self._kept)]
        gain_maps.save_map(self.site, self.link, GainMap(steps, cell_of, Account(**about, unreached=unreached)))
        shutil.rmtree(parts)

    def _row(
        self, solver: Solver, sources_m: NDArray, row: int, path: Path, about: dict, advance: Callable[[float], None]
    ) -> dict[str, NDArray]:
        """As it was stored, if that was with the same options and code."""
        about, each = about | {"code": code_digest(__name__)}, self.work // self._side**2
        with suppress(FileNotFoundError, DamagedError):
            part, stated = read_arrays(path, gain_maps.FORMAT)
            if stated == about:
                advance(each * len(sources_m))
                return part
        found = []
        for column, source_m in enumerate(sources_m):
            seed = row * self._side + column
            gains = solver.gains(source_m, self.link.plane_height_m, len(self._xy_m), CELL_M, each * self._rays, seed)
            found.append(self._steps(gains, source_m))
            advance(each)
        arrays = dict(zip(("steps", "unreached"), map(np.array, zip(*found, strict=True)), strict=True))
        write_arrays(path, gain_maps.FORMAT, arrays, about)
        return arrays

    def _steps(self, gains: NDArray, source_m: NDArray) -> tuple[NDArray[np.uint8], float]:
        """The kept cells' losses, and the share of them that no ray came near.

        Blurring the powers fills cells that the rays happened to miss. Blurring the decibels tames rare strong rays.
        """
        squared_m2 = ((self._xy_m - source_m[:2]) ** 2).sum(axis=-1) + (self.link.plane_height_m - source_m[2]) ** 2
        free_space = (speed_of_light / (4e9 * math.pi * self.link.carrier_ghz)) ** 2 / squared_m2.clip(min=1)
        share = self._blurred((gains / free_space).clip(max=10 ** (-LEAST_DB / 10)))
        loss_db = self._blurred(-10 * np.log10(share.clip(min=10 ** (-MOST_DB / 10))))[self._kept]
        return np.round((loss_db - LEAST_DB) / STEP_DB).astype(np.uint8), (share[self._kept] == 0).mean()

    def _blurred(self, values: NDArray) -> NDArray:
        weights = self._outdoors + 1e-12
        return gaussian_filter(values * weights, BLUR_CELLS) / gaussian_filter(weights, BLUR_CELLS)

    def _sources_m(self) -> NDArray[np.float64]:
        """[rows, columns, 3]. A place of the grid that is in or against a building moves out of it."""
        if self.link.source_xy_m:
            return np.array([[(*self.link.source_xy_m, self.link.source_height_m)]])
        line_m = np.linspace(0, self.site.info.size_m, self._side)
        xy_m = np.stack(np.meshgrid(line_m, line_m), axis=-1)
        free = binary_erosion(self._outdoors_at(self.link.source_height_m), np.ones((3, 3)), border_value=1)
        under = np.ix_(*[(line_m // CELL_M).astype(int).clip(max=len(free) - 1)] * 2)
        xy_m = np.where(free[under][..., None], xy_m, self._xy_m[_nearest(free)][under])
        return np.dstack([xy_m, np.full(xy_m.shape[:2], self.link.source_height_m)])

    def _outdoors_at(self, height_m: float) -> NDArray[np.bool_]:
        return ~self._within(self.site.buildings.at_height(height_m).footprints)

    def _streets(self) -> NDArray[np.bool_]:
        streets = self._outdoors & self._within(shapely.buffer(self.site.lanes, STREET_M, quad_segs=2))
        return streets if streets.any() else self._outdoors

    def _within(self, shapes: NDArray[np.object_]) -> NDArray[np.bool_]:
        return shapely.intersects_xy(shapely.union_all(shapes), *np.moveaxis(self._xy_m, -1, 0))


def _nearest(wanted: NDArray[np.bool_]) -> tuple[NDArray, ...]:
    """For each cell, the row and the column of the nearest wanted one."""
    return tuple(distance_transform_edt(~wanted, return_distances=False, return_indices=True))
