"""The buildings' walls, sorted into a grid of cells for the kernels that follow rays."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.kernels import compiled
from sumo_networks.buildings import Buildings

CELL_M = 12.0
MAX_CELLS_A_SIDE = 1024


class WallGrid(NamedTuple):
    """Lists are stored end to end: `x_from[i]:x_from[i + 1]` are the rows of `x` that belong to cell or prism i."""

    west_m: float
    south_m: float
    cell_m: float
    side: int
    tallest_m: float
    cell_top_m: NDArray
    cell_walls_from: NDArray
    cell_walls: NDArray
    cell_prisms_from: NDArray
    cell_prisms: NDArray
    cell_has_raised: NDArray
    walls_from: NDArray
    walls: NDArray
    """Rows of x, y, dx, dy, base, top."""


def _offsets(owner: NDArray, owners: int) -> NDArray[np.int64]:
    return np.concatenate([[0], np.bincount(owner, minlength=owners).cumsum()])


def build_grid(buildings: Buildings) -> WallGrid:
    polygons, polygon_prism = shapely.get_parts(buildings.footprints, return_index=True)
    rings, ring_polygon = shapely.get_rings(polygons, return_index=True)
    corners, corner_ring = shapely.get_coordinates(rings, return_index=True)
    first = np.flatnonzero(corner_ring[:-1] == corner_ring[1:])
    start, end, prism = corners[first], corners[first + 1], polygon_prism[ring_polygon[corner_ring[first]]]
    walls = np.column_stack([start, end - start, buildings.base_m[prism], buildings.top_m[prism]])

    west_m, south_m = corners.min(axis=0) - 1
    extent_m = np.ptp(corners, axis=0).max() + 2
    cell_m = max(CELL_M, extent_m / MAX_CELLS_A_SIDE)
    side = math.ceil(extent_m / cell_m)
    row, column = np.divmod(np.arange(side * side), side)
    x, y, slack = west_m + column * cell_m, south_m + row * cell_m, 1e-6
    cells = shapely.box(x - slack, y - slack, x + cell_m + slack, y + cell_m + slack)
    wall_cell, wall = shapely.STRtree(shapely.linestrings(np.stack([start, end], axis=1))).query(cells, "intersects")
    prism_cell, cell_prisms = shapely.STRtree(buildings.footprints).query(cells, "intersects")
    cell_top_m = np.full(len(cells), -np.inf)
    np.maximum.at(cell_top_m, prism_cell, buildings.top_m[cell_prisms])
    return WallGrid(
        float(west_m),
        float(south_m),
        float(cell_m),
        side,
        float(buildings.top_m.max()),
        cell_top_m,
        _offsets(wall_cell, len(cells)),
        walls[wall],
        _offsets(prism_cell, len(cells)),
        np.ascontiguousarray(cell_prisms),
        np.bincount(prism_cell, buildings.base_m[cell_prisms] > 0, len(cells)) > 0,
        _offsets(prism, len(buildings)),
        walls,
    )


@compiled
def clip(origin: float, step: float, low: float, high: float, enter: float, leave: float) -> tuple[float, float]:
    """Narrow [enter, leave] to where origin + t * step lies between low and high."""
    if step == 0:
        return (enter, leave) if low <= origin <= high else (1.0, 0.0)
    one, other = (low - origin) / step, (high - origin) / step
    return max(enter, min(one, other)), min(leave, max(one, other))


@compiled
def encloses(walls: NDArray, begin: int, end: int, x: float, y: float) -> bool:
    """Whether these rows of `walls` enclose a point."""
    inside = False
    for wall in range(begin, end):
        to_x, to_y = x - walls[wall, 0], y - walls[wall, 1]
        if (to_y < 0) != (to_y < walls[wall, 3]):
            inside ^= to_x < to_y * walls[wall, 2] / walls[wall, 3]
    return inside


@compiled
def crossing(walls: NDArray, wall: int, x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """The t at which (x, y, z) + t (dx, dy, dz) passes through a wall; -1 if it never does."""
    to_x, to_y, along_x, along_y = walls[wall, 0] - x, walls[wall, 1] - y, walls[wall, 2], walls[wall, 3]
    scale = 1 / (dx * along_y - dy * along_x)
    t, u = (to_x * along_y - to_y * along_x) * scale, (to_x * dy - to_y * dx) * scale
    level = (walls[wall, 4] <= z + t * dz) & (z + t * dz <= walls[wall, 5])
    return t if (u >= -1e-12) & (u <= 1 + 1e-12) & level else -1.0
