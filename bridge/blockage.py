"""Fast 3D line of sight: rays walk a grid of wall segments. `Buildings.block` is the reference."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from bridge.jit import kernel
from sumo_networks.buildings import Buildings

CELL_M = 12.0
MAX_CELLS_A_SIDE = 1024


class _Grid(NamedTuple):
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


class Blockage:
    """Answers whether the buildings block rays."""

    def __init__(self, buildings: Buildings) -> None:
        self._grid = _build_grid(buildings) if len(buildings) else None

    def blocks(self, start_xyz_m: NDArray, end_xyz_m: NDArray) -> NDArray[np.bool_]:
        """Shapes: [..., 3] twice, broadcast against each other -> [...]."""
        shape = np.broadcast_shapes(start_xyz_m.shape, end_xyz_m.shape)[:-1]
        blocked = np.zeros(shape, np.bool_)
        if self._grid is not None:
            rays = np.empty((*shape, 6))
            rays[..., :3], rays[..., 3:] = start_xyz_m, end_xyz_m
            _trace(rays.reshape(-1, 6), blocked.reshape(-1), *self._grid)
        return blocked


def _offsets(owner: NDArray, owners: int) -> NDArray[np.int64]:
    return np.concatenate([[0], np.bincount(owner, minlength=owners).cumsum()])


def _build_grid(buildings: Buildings) -> _Grid:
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
    return _Grid(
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


@kernel
def _clip(origin: float, step: float, low: float, high: float, enter: float, leave: float) -> tuple[float, float]:
    """Narrow [enter, leave] to where origin + t * step lies between low and high."""
    if step == 0:
        return (enter, leave) if low <= origin <= high else (1.0, 0.0)
    one, other = (low - origin) / step, (high - origin) / step
    return max(enter, min(one, other)), min(leave, max(one, other))


@kernel
def _trace(
    rays: NDArray,
    blocked: NDArray,
    west_m: float,
    south_m: float,
    cell_m: float,
    side: int,
    tallest_m: float,
    cell_top_m: NDArray,
    cell_walls_from: NDArray,
    cell_walls: NDArray,
    cell_prisms_from: NDArray,
    cell_prisms: NDArray,
    cell_has_raised: NDArray,
    walls_from: NDArray,
    walls: NDArray,
) -> None:
    """Follow each ray upwards. It meets a prism through a wall, or else by starting in it or piercing its floor."""
    for ray in range(len(rays)):
        low, high = (0, 3) if rays[ray, 2] <= rays[ray, 5] else (3, 0)
        x, y, z = rays[ray, low], rays[ray, low + 1], rays[ray, low + 2]
        dx, dy, dz = rays[ray, high] - x, rays[ray, high + 1] - y, rays[ray, high + 2] - z
        enter, stop = _clip(z, dz, 0.0, tallest_m, 0.0, 1.0)
        enter, stop = _clip(x, dx, west_m, west_m + side * cell_m, enter, stop)
        enter, stop = _clip(y, dy, south_m, south_m + side * cell_m, enter, stop)
        if not (enter <= stop and math.isfinite(dx + dy + dz)):
            continue
        column = min(max(int((x + enter * dx - west_m) / cell_m), 0), side - 1)
        row = min(max(int((y + enter * dy - south_m) / cell_m), 0), side - 1)
        next_x = (west_m + (column + (dx > 0)) * cell_m - x) / dx if dx else math.inf
        next_y = (south_m + (row + (dy > 0)) * cell_m - y) / dy if dy else math.inf
        stride_x, stride_y = cell_m / abs(dx), cell_m / abs(dy)
        first, hit = True, False
        while not hit and enter <= stop and 0 <= column < side and 0 <= row < side:
            cell, leave = row * side + column, min(next_x, next_y)
            if z + enter * dz <= cell_top_m[cell]:
                for wall in range(cell_walls_from[cell], cell_walls_from[cell + 1]):
                    to_x, to_y = cell_walls[wall, 0] - x, cell_walls[wall, 1] - y
                    along_x, along_y = cell_walls[wall, 2], cell_walls[wall, 3]
                    scale = 1 / (dx * along_y - dy * along_x)
                    t, u = (to_x * along_y - to_y * along_x) * scale, (to_x * dy - to_y * dx) * scale
                    level = (cell_walls[wall, 4] <= z + t * dz) & (z + t * dz <= cell_walls[wall, 5])
                    hit |= (t >= 0) & (t <= 1) & (u >= -1e-12) & (u <= 1 + 1e-12) & level
                if not hit and (first or cell_has_raised[cell]):
                    for entry in range(cell_prisms_from[cell], cell_prisms_from[cell + 1]):
                        begin, end = walls_from[cell_prisms[entry]], walls_from[cell_prisms[entry] + 1]
                        t, out = _clip(z, dz, walls[begin, 4], walls[begin, 5], 0.0, 1.0)
                        if t <= out and enter <= t <= leave:
                            inside = False
                            for wall in range(begin, end):
                                to_x, to_y = x + t * dx - walls[wall, 0], y + t * dy - walls[wall, 1]
                                if (to_y < 0) != (to_y < walls[wall, 3]):
                                    inside ^= to_x < to_y * walls[wall, 2] / walls[wall, 3]
                            hit |= inside
            if next_x < next_y:
                column, next_x = column + (1 if dx > 0 else -1), next_x + stride_x
            else:
                row, next_y = row + (1 if dy > 0 else -1), next_y + stride_y
            enter, first = leave, False
        blocked[ray] = hit
