"""Reading an OpenStreetMap file in one pass, whatever its order and the sign of its ids."""

import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import osmium
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.osm.geometry import has_geometry, write_with_nodes
from sumo_networks.xml_files import elements

MAX_MEGABYTES = {"pbf": 150, "osm.bz2": 250, "osm.gz": 350, "osm": 3000}
_BUILDING_KEYS = ("building", "building:part")
_ELEVATION = re.compile(r"(-?\d+(?:\.\d+)?) ?m?")


class Relation(NamedTuple):
    tags: dict[str, str]
    members: list[tuple[str, int, str]]
    """Kind ("n", "w" or "r"), id and role."""


@dataclass
class OsmMap:
    """Every node and way, but tags only for roads and buildings."""

    node_ids: NDArray[np.int64] = field(init=False)
    """Sorted."""
    lon_lat: NDArray[np.float64] = field(init=False)
    """A row for each node, then one of NaN, so that row -1 stands for a node that the file lacks."""
    way_rows: NDArray[np.int64] = field(init=False)
    way_spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    way_tags: dict[int, dict[str, str]] = field(default_factory=dict)
    node_tags: dict[int, dict[str, str]] = field(default_factory=dict)
    elevations_m: dict[int, float] = field(default_factory=dict)
    """Of the nodes that have an `ele`."""
    relations: dict[int, Relation] = field(default_factory=dict)
    driving_sides: set[str] = field(default_factory=set)
    """Values of `driving_side` on places and boundaries."""

    def rows(self, way: int) -> NDArray[np.int64]:
        """The rows of a way's nodes in `lon_lat`."""
        return self.way_rows[slice(*self.way_spans[way])]


def osm_format(path: Path) -> str:
    return {".pbf": "pbf", ".gz": "osm.gz", ".bz2": "osm.bz2"}.get(path.suffix.lower(), "osm")


def read_osm(path: Path) -> OsmMap:
    kind = osm_format(path)
    if path.stat().st_size > MAX_MEGABYTES[kind] * 1e6:
        raise InputError(
            f"{path} is over {MAX_MEGABYTES[kind]} MB. Cut your district out with 'osmium extract', "
            "or use 'startwin site download'."
        )
    deleted, inline_geometry = (set(), False) if kind == "pbf" else _scan_xml(path)
    if not inline_geometry:
        return _read_objects(osmium.io.File(str(path.resolve()), kind), deleted, path)
    with TemporaryDirectory() as scratch:
        write_with_nodes(path, copy := Path(scratch) / "map.osm")
        return _read_objects(osmium.io.File(str(copy)), deleted, path)


def _read_objects(file: osmium.io.File, deleted: set[tuple[str, int]], path: Path) -> OsmMap:
    osm = OsmMap()
    item: Any
    ids, places, refs = array("q"), array("i"), array("q")
    try:
        for item in osmium.FileProcessor(file, osmium.osm.OBJECT):
            letter, tags = item.type_str(), item.tags
            if item.deleted or (deleted and (letter, item.id) in deleted):
                continue
            if isinstance(item, osmium.osm.Node):
                if (location := item.location).valid():
                    ids.append(item.id)
                    places.extend((location.x, location.y))
                if len(tags):
                    if "highway" in tags:
                        osm.node_tags[item.id] = dict(tags)
                    if elevation := _ELEVATION.fullmatch(tags.get("ele", "")):
                        osm.elevations_m[item.id] = float(elevation[1])
            elif isinstance(item, osmium.osm.Way):
                start = len(refs)
                refs.extend([node.ref for node in item.nodes])
                osm.way_spans[item.id] = (start, len(refs))
                if "highway" in tags or any(key in tags for key in _BUILDING_KEYS):
                    osm.way_tags[item.id] = dict(tags)
            elif isinstance(item, osmium.osm.Relation) and (
                tags.get("type") in ("multipolygon", "restriction") or any(key in tags for key in _BUILDING_KEYS)
            ):
                osm.relations[item.id] = Relation(dict(tags), [(m.type, m.ref, m.role) for m in item.members])
            if letter != "w" and "driving_side" in tags:
                osm.driving_sides.add(tags["driving_side"])
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path} is empty, cut off or not an OpenStreetMap file ({error}).") from None
    if not ids:
        raise InputError(f"{path} holds no map data.")
    osm.node_ids, first = np.unique(np.array(ids), return_index=True)
    osm.lon_lat = np.vstack([np.array(places).reshape(-1, 2)[first] / 1e7, [np.nan, np.nan]])
    rows = np.searchsorted(osm.node_ids, np.array(refs)).clip(max=len(osm.node_ids) - 1)
    osm.way_rows = np.where(osm.node_ids[rows] == np.array(refs), rows, -1)
    return osm


def _scan_xml(path: Path) -> tuple[set[tuple[str, int]], bool]:
    """What osmium does not read: the objects that JOSM marks as deleted, and whether ways hold their coordinates."""
    deleted, inline_geometry = set(), False
    for element in elements(path):
        inline_geometry = inline_geometry or (element.tag != "node" and has_geometry(element))
        if element.get("action") == "delete":
            deleted.add((element.tag[0], int(element.attrib["id"])))
        elif element.tag == "remark" and "error" in (remark := (element.text or "").strip()):
            raise InputError(
                f"{path} is incomplete: the Overpass server wrote '{remark}'. Try later, or a smaller area."
            )
    return deleted, inline_geometry
