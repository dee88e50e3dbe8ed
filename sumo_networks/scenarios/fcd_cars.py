"""The cars on the road, out of floating-car data that also holds bicycles, trains and parked cars."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.build import fit
from sumo_networks.build.options import BuildOptions
from sumo_networks.build.sources import Source
from sumo_networks.scenarios.fcd import Fcd
from sumo_networks.scenarios.fcd_files import read_fcd
from sumo_networks.scenarios.vehicles import is_car

MAX_TYPES_LISTED = 20


def cars_of_fcd(path: Path, source: Source, options: BuildOptions) -> tuple[Fcd, tuple[str, ...]]:
    """The rows that can take seats, in the source's frame, and the account of the others."""
    fcd, lanes_used = read_fcd(path, options.begin, options.end)
    if len(fcd.times_s) < 2 or not len(fcd.xy):
        raise InputError(f"{path} holds no vehicles, or a single time step, in the period asked for.")
    classes = source.vehicle_classes()
    cars = _are_cars(fcd, classes, [vehicle for vehicle, lane in lanes_used if lane in source.lanes_without_cars])
    if not cars.any():
        raise InputError(f"{path} holds no cars: bicycles, trams and trains take no seats ({_listed(fcd.types)}).")
    notes = []
    if not cars.all():
        notes.append(f"Vehicles that are no cars take no seats and were left out: {_listed(fcd.types[~cars])}.")
    if not classes.keys() >= set(fcd.types[cars]):
        notes.append(
            f"Floating-car data gives no vehicle classes, so these types are seated as cars: "
            f"{_listed(fcd.types[cars])}. To leave out bicycles and trains among them, build from the .sumocfg that "
            "made it, with --fcd."
        )
    fcd = fit.fcd_on_roads(fcd.rows(cars[fcd.vehicle]), source, path)
    parked = _parked(fcd, source)
    if parked.any():
        notes.append(f"{len(set(fcd.vehicle[parked]))} cars take no seats while they are parked off the road.")
    return fcd.rows(~parked), tuple(notes)


def _are_cars(fcd: Fcd, classes: dict[str, str], on_other_lanes: list[int]) -> NDArray[np.bool_]:
    """For each vehicle, by its type's class. Failing that, a type that uses cycle paths or rails is no car."""
    other_types = set(fcd.types[on_other_lanes]) - {""}
    cars = np.array([is_car(classes[kind]) if kind in classes else kind not in other_types for kind in fcd.types])
    cars[[vehicle for vehicle in on_other_lanes if not fcd.types[vehicle]]] = False
    return cars


def _parked(fcd: Fcd, source: Source) -> NDArray[np.bool_]:
    """The rows at which a car stands outside every lane. The data still gives it the lane that it left."""
    standing = fcd.standing()
    places, place_of_row = np.unique(fcd.xy[standing], axis=0, return_inverse=True)
    lines, reach_m = source.carriageway()
    _, on_road = shapely.STRtree(shapely.points(places)).query(lines, "dwithin", reach_m)
    standing[standing] = ~np.isin(place_of_row, on_road)
    return standing


def _listed(types: NDArray[np.str_]) -> str:
    """The commonest first, each with its number of vehicles."""
    counts = Counter(types.tolist()).most_common()
    text = ", ".join(f"{kind or 'no type'} ({count})" for kind, count in counts[:MAX_TYPES_LISTED])
    return text + f" and {len(counts) - MAX_TYPES_LISTED} more" * (len(counts) > MAX_TYPES_LISTED)
