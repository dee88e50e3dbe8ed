"""Other vehicles as knife edges, after Veins and ITU-R P.526."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bridge.blockage.wall_grid import clip
from bridge.traffic.cars import Cars
from startwin_core.kernels import Kernel, compiled
from twin.channel.propagation import Rays


def boxes_of(cars: Cars, device: torch.device) -> Tensor:
    """[episodes, vehicles, 7]: the middle, the unit heading, the length, the width and the height."""
    assert cars.heading is not None
    assert cars.size_m is not None
    return torch.cat([torch.from_numpy(part) for part in (cars.xy_m, cars.heading, cars.size_m)], dim=-1).to(device)


def vehicle_loss_db(rays: Rays, boxes: Tensor, wavelength_m: float) -> Tensor:
    """The loss to the vehicles under or across each ray, but for the one at its end: [episodes, links]."""
    loss_db = torch.zeros_like(rays.distance_m)
    _diffract(loss_db, rays.start_xyz_m.contiguous(), rays.end_xyz_m.contiguous(), boxes, wavelength_m)
    return loss_db


@compiled
def edge_along(ray: tuple[Any, ...], boxes: NDArray, vehicle: int) -> float:
    """The share of a ray before it passes lowest over a vehicle, or -1 if it misses it or ends there.

    Veins takes the side that faces the sender, which a steep ray from a UAV may clear while it hits the other.
    """
    x, y, _, dx, dy, dz = ray
    x, y, east, north = x - boxes[vehicle, 0], y - boxes[vehicle, 1], boxes[vehicle, 2], boxes[vehicle, 3]
    ahead, aside = boxes[vehicle, 4] / 2, boxes[vehicle, 5] / 2
    enter, leave = clip(x * east + y * north, dx * east + dy * north, -ahead, ahead, 0.0, 1.0)
    enter, leave = clip(x * north - y * east, dx * north - dy * east, -aside, aside, enter, leave)
    along = leave if dz < 0 else enter
    return along if enter < leave < 1 and along > 0 and ahead > 0 else -1.0


@compiled
def knife_edge_db(above_m: float, before_m: float, after_m: float, wavelength_m: float) -> float:
    """Of an edge this far above a line, and from its two ends."""
    v = above_m * math.sqrt(2 * (before_m + after_m) / (wavelength_m * before_m * after_m))
    return 6.9 + 20 * math.log10(math.sqrt((v - 0.1) ** 2 + 1) + v - 0.1) if v > -0.7 else 0.0


@compiled
def _next_touch(ray: tuple[Any, ...], boxes: NDArray, at: float, height_m: float) -> tuple[float, float]:
    """Where a rope that is stretched from this point next touches an edge or the ray's end, and how high."""
    touch, top_m = 1.0, ray[2] + ray[5]
    steepest = (top_m - height_m) / (1 - at)
    for vehicle in range(len(boxes)):
        along = edge_along(ray, boxes, vehicle)
        if along > at:
            slope = (boxes[vehicle, 6] - height_m) / (along - at)
            if slope > steepest or (slope == steepest and along < touch):
                touch, top_m, steepest = along, boxes[vehicle, 6], slope
    return touch, top_m


@compiled
def _nearest_below(
    ray: tuple[Any, ...], boxes: NDArray, at: float, height_m: float, touch: float, top_m: float
) -> tuple[float, float]:
    """The edge that comes nearest to one span of the rope, or -1, and its height above the span."""
    nearest, above_m = -1.0, -math.inf
    for vehicle in range(len(boxes)):
        along = edge_along(ray, boxes, vehicle)
        if at < along < touch:
            above = boxes[vehicle, 6] - height_m - (top_m - height_m) * (along - at) / (touch - at)
            if above > above_m:
                nearest, above_m = along, above
    return nearest, above_m


@Kernel
def _diffract(
    worker: int, workers: int, loss_db: NDArray, starts: NDArray, ends: NDArray, boxes: NDArray, wavelength_m: float
) -> None:
    """Add each edge that the rope touches, the nearest other one in each span, and the correction for the spacings."""
    links = loss_db.shape[1]
    for index in range(worker, loss_db.size, workers):
        episode, link = index // links, index % links
        start, end, around = starts[episode, link], ends[episode, link], boxes[episode]
        x, y, z = np.float64(start[0]), np.float64(start[1]), np.float64(start[2])
        ray = (x, y, z, end[0] - x, end[1] - y, end[2] - z)
        length_m = math.sqrt(ray[3] ** 2 + ray[4] ** 2 + ray[5] ** 2)
        last, last_m, at, height_m, total_db = 0.0, z, 0.0, z, 0.0
        while at < 1:
            touch, top_m = _next_touch(ray, around, at, height_m)
            nearest, above_m = _nearest_below(ray, around, at, height_m, touch, top_m)
            if nearest > 0:
                total_db += knife_edge_db(
                    above_m, (nearest - at) * length_m, (touch - nearest) * length_m, wavelength_m
                )
            if at > 0:
                above_m = height_m - last_m - (top_m - last_m) * (at - last) / (touch - last)
                total_db += knife_edge_db(above_m, (at - last) * length_m, (touch - at) * length_m, wavelength_m)
                total_db += 10 * math.log10((touch - last) / (touch - at if touch < 1 else 1))
            last, last_m, at, height_m = at, height_m, touch, top_m
        loss_db[episode, link] = total_db
