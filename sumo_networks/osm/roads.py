"""A SUMO network out of the roads of an OpenStreetMap file."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import shapely
from numpy.typing import NDArray

from sumo_networks.frame import Frame
from sumo_networks.osm.access import open_to_cars
from sumo_networks.osm.file import OsmMap
from sumo_networks.programs import convert_network

_CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary")
CAR_ROADS = {*_CLASSES, *(f"{name}_link" for name in _CLASSES), "unclassified", "residential", "living_street"}
_NETCONVERT = (
    "--keep-edges.by-vclass passenger --geometry.remove --junctions.join --roundabouts.guess --no-turnarounds "
    "--tls.guess-signals --tls.discard-simple --tls.join --tls.default-type actuated --offset.disable-normalization"
)


def in_tunnel(tags: dict[str, str]) -> bool:
    """A car in a tunnel has no radio link to model. One in a passage is simply blocked by its building."""
    return tags.get("tunnel", "no") not in ("no", "building_passage")


class OsmRoads:
    """The segments of the roads that cars use, in metres. Recorded cars may have used closed ones too."""

    def __init__(self, osm: OsmMap, frame: Frame, keep_closed: bool) -> None:
        self._osm = osm
        self.projection = frame.projection
        roads = {
            way: tags
            for way, tags in osm.way_tags.items()
            if tags.get("highway") in CAR_ROADS and tags.get("area") != "yes"
        }
        surface = {way: tags for way, tags in roads.items() if not in_tunnel(tags)}
        self._tags = {
            way: kept for way, tags in surface.items() if (kept := tags if keep_closed else open_to_cars(tags))
        }
        self.ways = list(self._tags)
        self.tunnels, self.closed = len(roads) - len(surface), len(surface) - len(self.ways)
        rows = [osm.rows(way) for way in self.ways]
        self._rows = np.concatenate([np.empty(0, np.int64), *rows])
        self._way = np.repeat(np.arange(len(rows)), [len(way_rows) for way_rows in rows])
        known = self._rows >= 0
        on_roads = osm.elevations_m.keys() & osm.node_ids[self._rows[known]].tolist()
        elevations_m = [osm.elevations_m[node] for node in on_roads]
        self.elevation_m = min(elevations_m, default=0), max(elevations_m, default=0)
        self._first = np.flatnonzero((self._way[:-1] == self._way[1:]) & known[:-1] & known[1:])
        xy_m = frame.from_crs(osm.lon_lat[self._rows])
        self.segments: NDArray[np.object_] = shapely.linestrings(
            np.stack([xy_m[self._first], xy_m[self._first + 1]], 1)
        )

    def write_network(self, region: shapely.Geometry, left_hand: bool, path: Path) -> None:
        """Convert the stretches of road that touch `region`."""
        with TemporaryDirectory() as scratch:
            source = Path(scratch) / "roads.osm"
            ElementTree(self._clipped(region)).write(source, encoding="utf-8")
            options = [*_NETCONVERT.split(), "--proj", str(self.projection), *["--lefthand"] * left_hand]
            convert_network(["--osm-files", source.name, *options], Path(scratch), path)

    def _clipped(self, region: shapely.Geometry) -> Element:
        osm = self._osm
        first = self._first[shapely.intersects(self.segments, region)]
        stretches = np.split(first, np.flatnonzero(np.diff(first) > 1) + 1)
        root = Element("osm", version="0.6")
        # Nodes and ways are numbered afresh: netconvert gives an edge's opposite direction the negative id.
        for row in np.unique(self._rows[np.concatenate([first, first + 1])]).tolist():
            lon, lat = osm.lon_lat[row]
            node = SubElement(root, "node", id=str(row + 1), lat=f"{lat:.7f}", lon=f"{lon:.7f}")
            _add_tags(node, osm.node_tags.get(osm.node_ids[row], {}))
        numbers = {("n", int(osm.node_ids[row])): row + 1 for row in self._rows[np.concatenate([first, first + 1])]}
        for number, stretch in zip(count(1), stretches):
            way = self.ways[self._way[stretch[0]]]
            numbers["w", way] = number
            element = SubElement(root, "way", id=str(number))
            for row in self._rows[stretch[0] : stretch[-1] + 2]:
                SubElement(element, "nd", ref=str(row + 1))
            _add_tags(element, self._tags[way])
        for number, (tags, members) in enumerate(osm.relations.values(), start=1):
            if tags.get("type") == "restriction" and all((kind, ref) in numbers for kind, ref, _ in members):
                element = SubElement(root, "relation", id=str(number))
                for kind, ref, role in members:
                    SubElement(
                        element, "member", type="way" if kind == "w" else "node", ref=str(numbers[kind, ref]), role=role
                    )
                _add_tags(element, tags)
        return root


def _add_tags(element: Element, tags: dict[str, str]) -> None:
    for key, value in tags.items():
        if f"{key}{value}".isprintable():
            SubElement(element, "tag", k=key, v=value)
