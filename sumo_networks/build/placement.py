"""Default places for the service area, the BS and the UAV's start. Everything here is in metres."""

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.buildings import Buildings

CELLS_ACROSS_AREA = 20
MAX_CELLS_A_SIDE = 2000
MAX_SHIFTS = 10
OFF_CENTER_SHARE = 0.1
"""How far off centre the area's contents may lie, as a share of its side. Less would cut more of them off."""
KERB_OFFSET_M, MIN_LANE_GAP_M, MIN_WALL_GAP_M = 5.0, 3.0, 1.0
BS_CANDIDATES, ROAD_SAMPLES = 24, 80
BS_HEIGHT_M, CAR_HEIGHT_M = 10.0, 1.5

Weighted = tuple[NDArray[np.float64], NDArray[np.float64]]
"""Points [n, 2] and their weights [n]."""


def along(lines: NDArray[np.object_], spacing_m: float = 10.0) -> Weighted:
    """Points along the lines, each weighted by the length that it stands for."""
    xy, owner = shapely.get_coordinates(
        shapely.segmentize(lines[shapely.length(lines) > 0], spacing_m), return_index=True
    )
    same = owner[:-1] == owner[1:]
    return ((xy[:-1] + xy[1:]) / 2)[same], np.linalg.norm(np.diff(xy, axis=0), axis=1)[same]


def densest_center(traffic: Weighted, footprints: NDArray[np.object_], size_m: float, traffic_power: float) -> NDArray:
    """Find the square with the largest product of built area and traffic, the latter raised to a power.

    That square may hold them along its edges, so it is then centred on what it holds.
    """
    low, high = traffic[0].min(axis=0) - size_m, traffic[0].max(axis=0) + size_m
    cell_m = max(size_m / CELLS_ACROSS_AREA, (high - low).max() / MAX_CELLS_A_SIDE)
    cells = max(1, round(size_m / cell_m))
    edges = [np.arange(start, stop + cell_m, cell_m) for start, stop in zip(low, high, strict=True)]

    def in_each_square(points: NDArray, weights: NDArray) -> NDArray:
        sums = np.pad(
            np.histogram2d(points[:, 0], points[:, 1], bins=edges, weights=weights)[0].cumsum(0).cumsum(1), (1, 0)
        )
        totals = sums[cells:, cells:] - sums[:-cells, cells:] - sums[cells:, :-cells] + sums[:-cells, :-cells]
        return totals.clip(min=0) / max(totals.max(), 1e-9)

    built = shapely.get_coordinates(shapely.centroid(footprints)), shapely.area(footprints)
    score = in_each_square(*traffic) ** traffic_power * (in_each_square(*built) + 0.01)
    # A map smaller than the square gives a plateau; take its middle.
    best = np.argwhere(score >= 0.999 * score.max())
    center = low + (best[np.linalg.norm(best - best.mean(axis=0), axis=1).argmin()] + cells / 2) * cell_m
    return _centered(center, [(traffic, traffic_power), (built, 1.0)], size_m)


def _centered(center: NDArray, layers: list[tuple[Weighted, float]], size_m: float) -> NDArray:
    """Move the square to the weighted mean of the layers' centroids within it, until it is about there (mean shift)."""
    for _ in range(MAX_SHIFTS):
        centroids, shares = [], []
        for (points, weights), share in layers:
            inside = (np.abs(points - center) <= size_m / 2).all(axis=1)
            if weights[inside].sum() > 0:
                centroids.append(np.average(points[inside], axis=0, weights=weights[inside]))
                shares.append(share)
        middle = np.average(centroids, axis=0, weights=shares) if centroids else center
        if np.abs(middle - center).max() <= OFF_CENTER_SHARE * size_m:
            break
        center = middle
    return center


def _clear_of(points: NDArray, shapes: NDArray[np.object_], gap_m: float) -> NDArray[np.bool_]:
    near, _ = shapely.STRtree(shapes).query(shapely.points(points), "dwithin", gap_m)
    return np.bincount(near, minlength=len(points)) == 0


def _spread(points: NDArray, count: int) -> NDArray:
    return points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]


def roadside_bs(lanes: NDArray[np.object_], cars_xy_m: NDArray, buildings: Buildings, size_m: float) -> NDArray:
    """Of the kerbside places outside buildings in the middle of the area, the one that sees most of the traffic."""
    offsets = KERB_OFFSET_M * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    places = (_spread(cars_xy_m, 2000)[:, None] + offsets).reshape(-1, 2)
    from_center_m = np.abs(places - size_m / 2).max(axis=1)
    free = _clear_of(places, lanes, MIN_LANE_GAP_M) & _clear_of(places, buildings.footprints, MIN_WALL_GAP_M)
    free &= from_center_m <= size_m / 2
    if not free.any():
        raise InputError("No roadside in the service area is clear of buildings. Place the BS with --bs.")
    places = _spread(
        places[free & (from_center_m <= max(size_m / 6, from_center_m[free].min() + size_m / 20))], BS_CANDIDATES
    )
    cars = _spread(cars_xy_m, ROAD_SAMPLES)
    starts = np.column_stack([np.repeat(places, len(cars), axis=0), np.full(len(places) * len(cars), BS_HEIGHT_M)])
    ends = np.column_stack([np.tile(cars, (len(places), 1)), np.full(len(starts), CAR_HEIGHT_M)])
    return places[buildings.block(starts, ends).reshape(len(places), -1).sum(axis=1).argmin()]


def open_sky_start(road_xy_m: NDArray, buildings: Buildings, size_m: float) -> NDArray:
    """Above the road, as near the centre as is clear of every building, so that it suits any altitude."""
    places = road_xy_m[_clear_of(road_xy_m, buildings.footprints, 3 * MIN_WALL_GAP_M)]
    if not len(places):
        raise InputError("No road in the service area is under open sky. Place the UAV with --uav-start.")
    return places[np.linalg.norm(places - size_m / 2, axis=1).argmin()]
