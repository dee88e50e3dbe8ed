"""The kinds of file that roads come from, behind one shape."""

import gzip
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.build.options import BuildOptions
from sumo_networks.frame import Frame
from sumo_networks.location import frame_of, in_metres, local_frame
from sumo_networks.osm.buildings import osm_outlines
from sumo_networks.osm.driving_side import keeps_left
from sumo_networks.osm.file import read_osm
from sumo_networks.osm.roads import OsmRoads
from sumo_networks.outlines import Outlines
from sumo_networks.programs import convert_network
from sumo_networks.roads import Lanes, read_lanes, read_roads
from sumo_networks.scenarios.files import copy_scenario, read_scenario
from sumo_networks.scenarios.poly_file import poly_outlines
from sumo_networks.scenarios.survey import survey, vehicle_classes
from sumo_networks.scenarios.vehicles import BUILT_IN_CLASSES
from sumo_networks.site import NET_FILE, SCENARIO_FILE
from sumo_networks.xml_files import file_kind, open_bytes

ON_ROAD_M = 20.0
"""How far from a road's line a vehicle on that road can be."""
LANE_SLACK_M = 0.3
LEVEL_M = 1.0
"""Roads whose elevations differ by less count as level."""
Reading = Callable[[NDArray], NDArray]


class Source(ABC):
    """A whole map, before a service area is cut from it."""

    frame: Frame
    """In true metres."""
    road_lines: NDArray[np.object_]
    cars_xy_m: NDArray[np.float64] | None = None
    """Where the cars of its own traffic drive, if it has any."""
    period_s: tuple[float, float] | None = None
    from_osm = False
    notes: tuple[str, ...] = ()

    def __init__(self, path: Path, options: BuildOptions, folder: Path) -> None:
        self._path, self._options, self._folder = path, options, folder

    def outlines(self) -> Outlines:
        """The buildings that come with the roads."""
        return Outlines()

    def vehicle_classes(self) -> dict[str, str]:
        """The class of each vehicle type that it knows."""
        return BUILT_IN_CLASSES

    @property
    def lanes_without_cars(self) -> frozenset[str]:
        """The ids of its cycle paths and rails."""
        return frozenset()

    def carriageway(self) -> tuple[NDArray[np.object_], NDArray[np.float64] | float]:
        """Lines, and how far from each a vehicle is still on the road."""
        return self.road_lines, ON_ROAD_M

    @abstractmethod
    def metric_readings(self) -> list[Reading]:
        """The ways into `frame` from coordinates in metres that SUMO may have written for these roads."""

    @abstractmethod
    def write_network(self, region: shapely.Geometry) -> None:
        """Put a network that covers `region` into the site's folder."""


class OsmSource(Source):
    from_osm = True

    def __init__(self, path: Path, options: BuildOptions, folder: Path) -> None:
        super().__init__(path, options, folder)
        if options.center and not options.center.in_degrees:
            raise InputError("For an OpenStreetMap file, give --center as LAT,LON.")
        self._osm = read_osm(path)
        middle = self._osm.lon_lat[np.argsort(self._osm.lon_lat[:-1, 0])[len(self._osm.node_ids) // 2]]
        self.frame = local_frame(*middle)
        self._roads = OsmRoads(self._osm, self.frame, keep_closed=options.fcd is not None)
        self.road_lines = self._roads.segments
        self.notes = _elevation_notes(*self._roads.elevation_m)
        if self._roads.tunnels:
            self.notes += (f"{self._roads.tunnels} roads in tunnels were left out.",)
        if self._roads.closed:
            self.notes += (f"{self._roads.closed} roads that are private or closed to cars were left out.",)

    def outlines(self) -> Outlines:
        outlines = osm_outlines(self._osm, self._options.level_height)
        outlines.transform(self.frame.from_crs)
        return outlines

    def metric_readings(self) -> list[Reading]:
        zone = int(self.frame.to_crs((0, 0))[0] + 180) // 6 + 1
        utm = Frame(projection=f"+proj=utm +zone={zone} +ellps=WGS84")  # As netconvert's: with no +south.
        return [lambda xy: self.frame.from_crs(utm.to_crs(xy))]

    def write_network(self, region: shapely.Geometry) -> None:
        left_hand = self._options.left_hand
        if left_hand is None:
            left_hand = keeps_left(self._osm, self._roads.ways, *self.frame.to_crs(region.centroid.coords[0]))
        self._roads.write_network(region, left_hand, self._folder / NET_FILE)


class NetSource(Source):
    def __init__(self, path: Path, options: BuildOptions, folder: Path) -> None:
        super().__init__(path, options, folder)
        roads = read_roads(path)
        if options.left_hand not in (None, roads.left_hand):
            raise InputError(f"{path} already fixes the side of the road. To change it, run netconvert again.")
        self.frame = frame_of(roads.location)
        if len(roads.lines):
            self.frame = in_metres(self.frame, np.median(shapely.get_coordinates(roads.lines), axis=0), path)
        self.road_lines = shapely.transform(roads.lines, self.frame.from_net)
        self.notes = _elevation_notes(*roads.elevation_m)

    @cached_property
    def _lanes(self) -> Lanes:
        return read_lanes(self._path)

    @property
    def lanes_without_cars(self) -> frozenset[str]:
        return self._lanes.without_cars

    def carriageway(self) -> tuple[NDArray[np.object_], NDArray[np.float64]]:
        reach_m = (self._lanes.widths_m / 2 + LANE_SLACK_M) * self.frame.metres_per_unit
        return shapely.transform(self._lanes.lines, self.frame.from_net), reach_m

    def metric_readings(self) -> list[Reading]:
        """The network's own coordinates, and those of --fcd-output.utm, which lack its offset."""
        return [self.frame.from_net, lambda xy: self.frame.from_net(xy + self.frame.net_offset)]

    def write_network(self, region: shapely.Geometry) -> None:
        # Generated traffic reloads the network for each episode, so keep only what it drives on.
        bounds = ",".join(map(str, self.frame.to_net(np.reshape(region.bounds, (2, 2))).flat))
        with TemporaryDirectory() as scratch:
            self._copy_network(Path(scratch) / NET_FILE)
            options = ["-s", NET_FILE, f"--keep-edges.in-boundary={bounds}", "--offset.disable-normalization"]
            convert_network(options, Path(scratch), self._folder / NET_FILE)

    def _copy_network(self, copy: Path) -> None:
        with open_bytes(self._path) as source, gzip.GzipFile(copy, "wb", compresslevel=3, mtime=0) as target:
            shutil.copyfileobj(source, target)


class ScenarioSource(NetSource):
    """Its demand is run once here, to see where the cars go and that it runs at all."""

    def __init__(self, path: Path, options: BuildOptions, folder: Path) -> None:
        self._scenario = scenario = read_scenario(path)
        super().__init__(scenario.net, options, folder)
        self._copy_network(folder / NET_FILE)
        if options.fcd is not None:
            return
        copy_scenario(scenario, folder / NET_FILE, folder / SCENARIO_FILE)
        found = survey(folder / SCENARIO_FILE, options.begin, options.end, scenario.end_s)
        self.period_s, self.cars_xy_m = found.period_s, self.frame.from_net(found.cars_xy)
        if not len(self.cars_xy_m):
            raise InputError(
                f"No car drives in {path} between {self.period_s[0]:g} s and {self.period_s[1]:g} s; bicycles, trams "
                "and trains take no seats. Choose a period with --begin and --end, or build from its network to get "
                "generated traffic."
            )

    def outlines(self) -> Outlines:
        return poly_outlines(self._scenario.files.get("additional-files", []), self.frame, self._options.level_height)

    def vehicle_classes(self) -> dict[str, str]:
        with TemporaryDirectory() as scratch:
            self._copy_network(net := Path(scratch) / NET_FILE)
            copy_scenario(self._scenario, net, Path(scratch) / SCENARIO_FILE)
            return vehicle_classes(Path(scratch) / SCENARIO_FILE)

    def write_network(self, region: shapely.Geometry) -> None:
        """The whole network is there already, since routes may use any of it."""


def _elevation_notes(lowest_m: float, highest_m: float) -> tuple[str, ...]:
    if highest_m - lowest_m < LEVEL_M:
        return ()
    return (
        f"The ground is taken as flat, so {highest_m - lowest_m:.0f} m of elevation was dropped: "
        f"the map's roads lie at {lowest_m:.0f} to {highest_m:.0f} m.",
    )


def open_source(path: Path, options: BuildOptions, folder: Path) -> Source:
    kind = file_kind(path)
    if kind == "osm":
        return OsmSource(path, options, folder)
    if kind == "net":
        return NetSource(path, options, folder)
    if kind in ("configuration", "sumoConfiguration"):
        return ScenarioSource(path, options, folder)
    raise InputError(f"{path} starts with <{kind}>. Give an OpenStreetMap file, a .sumocfg or a .net.xml.")
