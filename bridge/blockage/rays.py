"""Fast 3D line of sight: rays walk a grid of wall segments. `Buildings.block` is the reference."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bridge.blockage.wall_grid import WallGrid, build_grid, clip, crossing, encloses
from startwin_core.kernels import Kernel, compiled, place
from sumo_networks.buildings import Buildings

NUDGE_M = 1e-4


class Blockage:
    """Answers whether, and how much, the buildings block rays.

    The `mark` methods take rays' ends as [rays, 3] arrays or tensors on `device`, and fill an output of zeros.
    """

    def __init__(self, buildings: Buildings, device: Any = None) -> None:
        self._grid = place(build_grid(buildings), device) if len(buildings) else None

    def blocks(self, start_xyz_m: NDArray, end_xyz_m: NDArray) -> NDArray[np.bool_]:
        """On the CPU. Shapes: [..., 3] twice, broadcast against each other -> [...]."""
        ends = np.broadcast_arrays(start_xyz_m, end_xyz_m)
        blocked = np.zeros(ends[0].shape[:-1], np.bool_)
        self.mark_blocked(blocked.reshape(-1), *(np.require(end, float, ["C", "W"]).reshape(-1, 3) for end in ends))
        return blocked

    def mark_blocked(self, blocked: Any, start_xyz_m: Any, end_xyz_m: Any) -> None:
        if self._grid:
            _trace(blocked, start_xyz_m, end_xyz_m, fixed=self._grid)

    def mark_penetration(self, passed: Any, blocked: Any, start_xyz_m: Any, end_xyz_m: Any) -> None:
        """`passed` is [rays, 2]: the walls, roofs and floors that each blocked ray crosses, and its metres indoors."""
        if self._grid:
            _penetrate(passed, blocked, start_xyz_m, end_xyz_m, fixed=self._grid)


@compiled
def _upwards(starts: NDArray, ends: NDArray, ray: int) -> tuple[Any, ...]:
    """A ray's lower end, and the step to its upper one."""
    x, y, z = np.float64(starts[ray, 0]), np.float64(starts[ray, 1]), np.float64(starts[ray, 2])
    dx, dy, dz = ends[ray, 0] - x, ends[ray, 1] - y, ends[ray, 2] - z
    return (x, y, z, dx, dy, dz) if dz >= 0 else (x + dx, y + dy, z + dz, -dx, -dy, -dz)


@compiled
def _within(line: tuple[Any, ...], grid: WallGrid) -> tuple[float, float]:
    """The stretch of a ray that lies over the grid and under the tallest roof."""
    x, y, z, dx, dy, dz = line
    enter, stop = clip(z, dz, 0.0, grid.tallest_m, 0.0, 1.0 if math.isfinite(dx + dy + dz) else -1.0)
    enter, stop = clip(x, dx, grid.west_m, grid.west_m + grid.side * grid.cell_m, enter, stop)
    return clip(y, dy, grid.south_m, grid.south_m + grid.side * grid.cell_m, enter, stop)


@compiled
def _cell_at(x: float, y: float, grid: WallGrid) -> tuple[int, int]:
    column = min(max(int((x - grid.west_m) / grid.cell_m), 0), grid.side - 1)
    return column, min(max(int((y - grid.south_m) / grid.cell_m), 0), grid.side - 1)


@compiled
def _exit(origin: float, step: float, first_m: float, index: int, cell_m: float) -> float:
    """Where a ray leaves a column or row of cells."""
    return (first_m + (index + (step > 0)) * cell_m - origin) / step if step else math.inf


@Kernel
def _trace(worker: int, workers: int, blocked: NDArray, starts: NDArray, ends: NDArray, *parts: Any) -> None:
    """Follow each ray upwards. It meets a prism through a wall, or else by starting in it or piercing its floor."""
    grid = WallGrid(*parts)
    walls, side, cell_m = grid.walls, grid.side, grid.cell_m
    for ray in range(worker, len(blocked), workers):
        x, y, z, dx, dy, dz = line = _upwards(starts, ends, ray)
        enter, stop = _within(line, grid)
        if not enter <= stop:
            continue
        column, row = _cell_at(x + enter * dx, y + enter * dy, grid)
        next_x, next_y = _exit(x, dx, grid.west_m, column, cell_m), _exit(y, dy, grid.south_m, row, cell_m)
        stride_x, stride_y = cell_m / abs(dx) if dx else 0.0, cell_m / abs(dy) if dy else 0.0
        first, hit = True, False
        while not hit and enter <= stop and 0 <= column < side and 0 <= row < side:
            cell, leave = row * side + column, min(next_x, next_y)
            if z + enter * dz <= grid.cell_top_m[cell]:
                for wall in range(grid.cell_walls_from[cell], grid.cell_walls_from[cell + 1]):
                    t = crossing(grid.cell_walls, wall, x, y, z, dx, dy, dz)
                    hit |= (t >= 0) & (t <= 1)
                if not hit and (first or grid.cell_has_raised[cell]):
                    for entry in range(grid.cell_prisms_from[cell], grid.cell_prisms_from[cell + 1]):
                        prism = grid.cell_prisms[entry]
                        begin, end = grid.walls_from[prism], grid.walls_from[prism + 1]
                        t, out = clip(z, dz, walls[begin, 4], walls[begin, 5], 0.0, 1.0)
                        if t <= out and enter <= t <= leave:
                            hit |= encloses(walls, begin, end, x + t * dx, y + t * dy)
            if next_x < next_y:
                column, next_x = column + (1 if dx > 0 else -1), next_x + stride_x
            else:
                row, next_y = row + (1 if dy > 0 else -1), next_y + stride_y
            enter, first = leave, False
        blocked[ray] = hit


@Kernel
def _penetrate(
    worker: int, workers: int, passed: NDArray, blocked: NDArray, starts: NDArray, ends: NDArray, *parts: Any
) -> None:
    """Step from each boundary to the next, and see which prism holds the stretch between. Overlaps count once."""
    grid = WallGrid(*parts)
    walls = grid.walls
    for ray in range(worker, len(passed), workers):
        if not blocked[ray]:
            continue
        x, y, z, dx, dy, dz = line = _upwards(starts, ends, ray)
        t, stop = _within(line, grid)
        length_m = math.sqrt(dx * dx + dy * dy + dz * dz)
        nudge, holder, crossed, indoors = NUDGE_M / max(length_m, NUDGE_M), -1, 0, 0.0
        while t + nudge < stop:
            ahead = t + nudge
            column, row = _cell_at(x + ahead * dx, y + ahead * dy, grid)
            cell, until = row * grid.side + column, min(stop, _exit(x, dx, grid.west_m, column, grid.cell_m))
            until = max(ahead, min(until, _exit(y, dy, grid.south_m, row, grid.cell_m)))
            for wall in range(grid.cell_walls_from[cell], grid.cell_walls_from[cell + 1]):
                at = crossing(grid.cell_walls, wall, x, y, z, dx, dy, dz)
                until = min(until, at) if at > ahead else until
            found = -1
            for entry in range(grid.cell_prisms_from[cell], grid.cell_prisms_from[cell + 1]):
                prism = grid.cell_prisms[entry]
                begin, end = grid.walls_from[prism], grid.walls_from[prism + 1]
                floor, roof = clip(z, dz, walls[begin, 4], walls[begin, 5], 0.0, 1.0)
                if ahead < floor:
                    until = min(until, floor)
                elif ahead < roof:
                    until = min(until, roof)
                    if (found < 0 or prism == holder) and encloses(walls, begin, end, x + ahead * dx, y + ahead * dy):
                        found = prism
            crossed += (found != holder) & (t > 0)
            indoors += (until - t) * (found >= 0)
            t, holder = until, found
        passed[ray, 0], passed[ray, 1] = crossed + ((holder >= 0) & (stop < 1)), indoors * length_m
