"""Generated demand: cars on random walks, topped up so that the service area stays populated."""

import math
import random
from itertools import accumulate
from typing import Any

import numpy as np
import shapely

from bridge.episodes import Episode
from bridge.live.sumo import Sumo
from bridge.settings import EpisodeSettings, VehicleSettings
from sumo_networks.roads import read_roads
from sumo_networks.site import NET_FILE, Site

CARS_PER_SEAT = 3
MIN_WALK_M = 150.0
WALK_ATTEMPTS = 20
BEYOND_EDGE_M = 10.0
IDLE_S = 180
CAR_TYPE = "DEFAULT_VEHTYPE"
HEAVY_TYPES = {
    "truck": {"Length": 13.0, "Width": 2.6, "Height": 3.0, "Accel": 1.3, "Decel": 4.0, "ShapeClass": "truck"},
    "bus": {"Length": 12.0, "Width": 2.5, "Height": 3.4, "Accel": 1.2, "Decel": 4.0, "ShapeClass": "bus"},
}
"""TR 37.885's truck and SUMO's bus, with SUMO's accelerations. They keep a car's class, and so its roads."""


def car_count(site: Site, vehicles: VehicleSettings) -> int:
    return vehicles.cars or max(site.info.cars, CARS_PER_SEAT * vehicles.seats)


class GeneratedDemand:
    """Each episode is SUMO reloaded with the episode's seed and warmed up. A car that leaves is replaced."""

    def __init__(self, site: Site, vehicles: VehicleSettings, clock: EpisodeSettings) -> None:
        self._net = site.folder / NET_FILE
        self._vehicles, self._clock = vehicles, clock
        self._cars = car_count(site, vehicles)
        self._steps_per_slot = clock.steps or math.ceil(clock.slot_s)
        self._step_s = round(clock.slot_s / self._steps_per_slot, 3)
        self._roads = roads = read_roads(self._net)
        reach = site.info.frame.to_net([[-BEYOND_EDGE_M] * 2, [site.info.size_m + BEYOND_EDGE_M] * 2])
        inside = shapely.intersection(roads.lines, shapely.box(*reach.flat))
        self._spans: dict[int, tuple[float, float]] = {}  # Where along each edge the service area begins and ends.
        for edge in np.flatnonzero(shapely.length(inside) > 0).tolist():
            corners = shapely.points(shapely.get_coordinates(inside[edge]))
            along = shapely.line_locate_point(roads.lines[edge], corners, normalized=True) * roads.lengths[edge]
            self._spans[edge] = (float(along.min()), float(along.max()))
        self._edges = list(self._spans)
        self._weights = list(accumulate(end - start for start, end in self._spans.values()))
        self._turns = {edge: [to for to in roads.successors[edge] if to in self._spans] for edge in self._edges}
        self._seed, self._added, self._time_s = 0, 0, 0.0
        self._lowest_limit_mps: float | None = None

    def begin(self, sumo: Sumo, episode: Episode) -> None:
        self._seed, self._added = int(episode.rng("traffic").integers(2**62)), 0
        options = {
            "net-file": self._net,
            "seed": self._seed % 2**31,
            "step-length": self._step_s,
            "max-depart-delay": 5,
            "ignore-junction-blocker": 10,
            "time-to-teleport": -1,
            "collision.action": "none",
            "default.speeddev": 0,
        }
        sumo.load([f"--{name}={value}" for name, value in options.items()])
        for kind in self._vehicles.heavy_shares:
            sumo.api.vehicletype.copy(CAR_TYPE, kind)
            for name, value in HEAVY_TYPES[kind].items():
                getattr(sumo.api.vehicletype, f"set{name}")(kind, value)
        # Idle first, or every episode would meet the traffic lights in the same phase. SUMO's --begin cannot do this:
        # over TraCI, a reloaded simulation runs on to the previous one's beginning before it listens.
        self._time_s = round(self._step_s * math.ceil((1 + self._seed % IDLE_S) / self._step_s), 3)
        sumo.api.simulationStep(self._time_s)
        self._run(sumo.api, math.ceil(self._clock.warm_up_s / self._step_s))

    def advance(self, sumo: Sumo) -> None:
        self._run(sumo.api, self._steps_per_slot)

    def _run(self, api: Any, steps: int) -> None:
        for _ in range(steps):
            for _ in range(self._cars - api.simulation.getMinExpectedNumber()):
                self._add_car(api)
            self._time_s = round(self._time_s + self._step_s, 3)
            api.simulationStep(self._time_s)

    def _add_car(self, api: Any) -> None:
        # Each car has its own stream, so that a longer episode begins like a shorter one.
        name, rng = f"car{self._added}", random.Random(self._seed + self._added)
        self._added += 1
        speed_mps = rng.uniform(self._vehicles.min_speed_mps, self._vehicles.max_speed_mps)
        enough_m = speed_mps * (self._clock.warm_up_s + self._clock.slots * self._clock.slot_s) + 10 * MIN_WALK_M
        for _ in range(WALK_ATTEMPTS):
            edges, start_m, length_m = self._walk(random.Random(rng.random()), enough_m)
            if length_m >= MIN_WALK_M:
                break
        api.route.add(name, [self._roads.ids[edge] for edge in edges])
        end_m = math.floor(self._spans[edges[-1]][1] * 100) / 100
        start_m = min(start_m, end_m) if len(edges) == 1 else start_m
        places = {"departPos": f"{start_m:.2f}", "arrivalPos": f"{end_m:.2f}"}
        api.vehicle.add(name, name, self._type_of(rng.random()), departLane="best", departSpeed="max", **places)
        api.vehicle.setMaxSpeed(name, speed_mps)
        if not self._vehicles.obey_limits and (factor := speed_mps / self._lowest_limit(api)) > 1:
            api.vehicle.setSpeedFactor(name, factor)

    def _type_of(self, draw: float) -> str:
        shares = self._vehicles.heavy_shares
        return next(
            (kind for kind, up_to in zip(shares, accumulate(shares.values()), strict=True) if draw < up_to), CAR_TYPE
        )

    def _lowest_limit(self, api: Any) -> float:
        """Of the edges that cars drive on. Each counts with its last lane, since the first may be a pavement."""
        if self._lowest_limit_mps is None:
            names = (self._roads.ids[edge] for edge in self._edges)
            self._lowest_limit_mps = min(
                api.lane.getMaxSpeed(f"{name}_{api.edge.getLaneNumber(name) - 1}") for name in names
            )
        return self._lowest_limit_mps

    def _walk(self, rng: random.Random, enough_m: float) -> tuple[list[int], float, float]:
        """A walk that ends at a dead end, on leaving the area, or once long enough: edges, first position, length."""
        edges = rng.choices(self._edges, cum_weights=self._weights)
        begin_m, end_m = self._spans[edges[0]]
        start_m = math.floor(rng.uniform(begin_m, end_m) * 100) / 100
        length_m = end_m - start_m
        while length_m < enough_m and self._turns[edges[-1]] and end_m > self._roads.lengths[edges[-1]] - 0.01:
            edges.append(rng.choice(self._turns[edges[-1]]))
            end_m = self._spans[edges[-1]][1]
            length_m += end_m
        return edges, start_m, length_m
