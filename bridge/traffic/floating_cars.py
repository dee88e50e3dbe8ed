"""A site's floating-car data as one long recorded run."""

import numpy as np

from bridge.live.scenario import steps_per_slot
from bridge.settings import EpisodeSettings, VehicleSettings
from bridge.traffic.cars import Cars, car_number, roles_of
from sumo_networks.scenarios.fcd import Fcd
from sumo_networks.site import FCD_FILE, Site


def fcd_run(site: Site, vehicles: VehicleSettings, clock: EpisodeSettings, velocities: bool = False) -> Cars:
    """[slots, cars]. A car that teleports is absent from the next slot, as it is in live SUMO."""
    fcd = Fcd.load(site.folder / FCD_FILE)
    step_s = round(float(np.diff(np.unique(fcd.times_s)).min()), 3)
    steps = steps_per_slot(clock.slot_s, step_s, "The floating-car data")
    ticks = np.round((fcd.times_s - fcd.times_s.min()) / step_s).astype(np.int64)
    slot, early = -(-ticks[fcd.step] // steps), ticks[fcd.step] % steps > 0
    key = slot * len(fcd.ids) + fcd.vehicle
    rows = np.flatnonzero(~early & ~np.isin(key, key[fcd.teleports()]))
    rows = rows[np.argsort(slot[rows], kind="stable")]
    slot = slot[rows]
    column = np.arange(len(rows)) - np.searchsorted(slot, slot)
    shape = (ticks.max() // steps + 1, column.max(initial=0) + 1)
    numbers = [car_number(name, roles_of(name, kind, vehicles)) for name, kind in zip(fcd.ids, fcd.types, strict=True)]
    cars = Cars(np.zeros(shape, np.int64), np.zeros((*shape, 2), np.float32))
    cars.number[slot, column], cars.xy_m[slot, column] = np.array(numbers)[fcd.vehicle[rows]], fcd.xy[rows]
    if not velocities:
        return cars
    velocity_mps = np.zeros_like(cars.xy_m)
    velocity_mps[slot, column] = fcd.velocities_mps()[rows]
    return Cars(cars.number, cars.xy_m, velocity_mps)
