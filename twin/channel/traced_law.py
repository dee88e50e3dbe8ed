"""The law `traced`: free space where there is a line of sight, plus the other paths that Sionna RT found."""

import math
import shlex
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.errors import InputError
from startwin_core.kernels import Kernel, compiled, place
from sumo_networks.site import BUILT_IN, Site
from sumo_networks.tracing.gain_maps import CELL_M, LEAST_DB, STEP_DB, Link, load_map
from twin.channel.propagation import DIRECT, FEEDER, ChannelLaw, Propagation, Rays, SiteLaw, free_space_loss_db, gain_of
from twin.channel.standard_law import standard_law
from twin.settings import TwinSettings

COVERED = (
    "radio.carrier_ghz",
    "radio.bs_height_m",
    "vehicles.height_m",
    "uav.altitude_m",
    "uav.min_altitude_m",
    "uav.max_altitude_m",
)
"""The settings that a trace is for."""
LEVEL_GAP_M = 20.0
"""Under altitude control, the most between two traced altitudes. Each takes a whole trace's time."""


def links_needed(site: Site, settings: TwinSettings, surface_xyz_m: list[float]) -> list[Link]:
    """The direct link's, then the feeder's and the air's at each altitude. The surface starts at `surface_xyz_m`."""
    x_m, y_m, height_m = (round(each, 2) for each in surface_xyz_m)
    low_m, high_m = settings.uav.altitudes_m if settings.controls_altitude else (height_m, height_m)
    radio, car_m = settings.radio, settings.vehicles.height_m
    links = [Link("direct", radio.carrier_ghz, site.info.bs_xy_m, radio.bs_height_m, car_m)]
    for level_m in np.linspace(low_m, high_m, math.ceil((high_m - low_m) / LEVEL_GAP_M) + 1).round(2).tolist():
        links.append(Link("feeder", radio.carrier_ghz, site.info.bs_xy_m, radio.bs_height_m, level_m))
        links.append(Link("air", radio.carrier_ghz, None if settings.surface.flies else (x_m, y_m), level_m, car_m))
    return links


class TracedGains(SiteLaw):
    """Losses are interpolated in dB, between sources, cells and altitudes. The Rician factor follows from them too."""

    stand_in = staticmethod(standard_law)

    def on(self, site: Site, settings: TwinSettings, surface_xyz_m: Tensor) -> tuple[ChannelLaw, list[str]]:
        links = links_needed(site, settings, surface_xyz_m.tolist())
        maps = [gains for link in links if (gains := load_map(site, link))]
        if len(maps) < len(links):
            raise InputError(
                f"{site.info.name} has no trace that covers this carrier, BS and these heights. Run: "
                + _command(site, settings, links[-1])
            )
        direct, *hops = (place((each.steps, each.cell_of), surface_xyz_m.device) for each in maps)
        heights_m = [link.source_height_m for link in links[2::2]]
        levels = [
            (site.info.size_m, heights_m[0], heights_m[-1], len(heights_m), level, *direct, *feeder, *air)
            for level, (feeder, air) in enumerate(zip(hops[::2], hops[1::2], strict=True))
        ]
        return partial(_traced_law, levels), [gains.checksum for gains in maps]


def _traced_law(levels: list[tuple[Any, ...]], rays: Rays, settings: TwinSettings) -> Propagation:
    over_free_space_db = torch.zeros_like(rays.distance_m)
    for tables in levels:
        _add_level(
            over_free_space_db, rays.kind, rays.start_xyz_m.contiguous(), rays.end_xyz_m.contiguous(), fixed=tables
        )
    scattered, clear = gain_of(over_free_space_db), ~rays.blocked
    loss_db = free_space_loss_db(rays.distance_m, settings.radio.carrier_ghz)
    return Propagation(loss_db.sub((scattered + clear).log10(), alpha=10), rician=clear / scattered)


def _command(site: Site, settings: TwinSettings, air: Link) -> str:
    values, usual = (attrgetter(*COVERED)(each) for each in (settings, TwinSettings()))
    sets = [f"{key}={value:g}" for key, value, default in zip(COVERED, values, usual, strict=True) if value != default]
    if air.source_xy_m:
        sets += ["surface.mount=building", "surface.place_m=[{},{},{}]".format(*air.source_xy_m, air.source_height_m)]
    words = [BUILT_IN if site.is_built_in else str(site.folder), *(word for each in sets for word in ("--set", each))]
    return f"startwin site trace {shlex.join(words)}"


@compiled
def _between(at: float, count: int) -> tuple[int, int, float]:
    """The two neighbours of a fractional index, and the second one's weight."""
    at = min(at, count - 1.0) if at > 0 else 0.0
    return int(at), min(int(at) + 1, count - 1), at - int(at)


@compiled
def _from_sources(steps: NDArray, cell: int, rows: tuple[Any, ...], columns: tuple[Any, ...]) -> float:
    (south, north, up), (west, east, right) = rows, columns
    below = (1 - right) * steps[cell, south, west] + right * steps[cell, south, east]
    return (1 - up) * below + up * ((1 - right) * steps[cell, north, west] + right * steps[cell, north, east])


@compiled
def _loss_db(steps: NDArray, cell_of: NDArray, size_m: float, source: NDArray, target: NDArray) -> float:
    side = steps.shape[1]
    rows, columns = _between(source[1] / size_m * (side - 1), side), _between(source[0] / size_m * (side - 1), side)
    south, north, up = _between(target[1] / CELL_M - 0.5, len(cell_of))
    west, east, right = _between(target[0] / CELL_M - 0.5, len(cell_of))
    total = 0.0
    for row, weight in ((south, 1 - up), (north, up)):
        total += weight * (1 - right) * _from_sources(steps, cell_of[row, west], rows, columns)
        total += weight * right * _from_sources(steps, cell_of[row, east], rows, columns)
    return LEAST_DB + STEP_DB * total


@Kernel
def _add_level(
    worker: int, workers: int, loss_db: NDArray, kind: NDArray, starts: NDArray, ends: NDArray, *tables: Any
) -> None:
    """Add one altitude's part of each loss."""
    size_m, low_m, high_m, levels, level, direct, direct_cells, feeder, feeder_cells, air, air_cells = tables
    for index in range(worker, loss_db.size, workers):
        episode, link = index // len(kind), index % len(kind)
        start, end = starts[episode, link], ends[episode, link]
        at = min(max((start[2] - low_m) / max(high_m - low_m, 1e-9), 0.0), 1.0) * (levels - 1)
        weight = 1 - abs(at - level)
        if kind[link] == DIRECT:
            loss_db[episode, link] = _loss_db(direct, direct_cells, size_m, start, end)
        elif weight > 0 and kind[link] == FEEDER:  # It runs towards the BS.
            loss_db[episode, link] += weight * _loss_db(feeder, feeder_cells, size_m, end, start)
        elif weight > 0:
            loss_db[episode, link] += weight * _loss_db(air, air_cells, size_m, start, end)
