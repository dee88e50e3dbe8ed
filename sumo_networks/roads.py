"""The roads of a SUMO network that cars may use."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from numpy.typing import NDArray

from sumo_networks.scenarios.vehicles import is_car
from sumo_networks.xml_files import elements, is_true, parse_shape

LANE_WIDTH_M = 3.2
"""SUMO's default."""


@dataclass(frozen=True)
class Roads:
    """Directed edges and their lanes, in the network's coordinates."""

    ids: list[str]
    lines: NDArray[np.object_]
    lengths: NDArray[np.float64]
    successors: list[list[int]]
    """For each edge, those that a car can turn into without a U-turn."""
    lanes: NDArray[np.object_]
    """Every lane, those across junctions included."""
    location: dict[str, str]
    left_hand: bool
    elevation_m: tuple[float, float]
    """Of the lowest and the highest point of a lane."""


@dataclass(frozen=True)
class Lanes:
    """A network's lanes, by who may use them."""

    lines: NDArray[np.object_]
    widths_m: NDArray[np.float64]
    """Of those open to some motor vehicle, so of bus lanes too."""
    without_cars: frozenset[str]
    """The ids of the others: cycle paths, rails and pavements."""


def _allows_cars(lane: ElementTree.Element) -> bool:
    names = {"passenger", "all"}
    if "allow" in lane.attrib:
        return bool(names & set(lane.attrib["allow"].split()))
    return not names & set(lane.get("disallow", "").split())


def read_roads(path: Path) -> Roads:
    """Read a .net.xml file, plain or gzipped."""
    edges: dict[str, tuple[NDArray, float]] = {}
    lanes: dict[tuple[str, str], NDArray] = {}
    turns: dict[str, set[str]] = defaultdict(set)
    location: dict[str, str] = {}
    left_hand = False
    elevations_m: set[float] = set()
    for element in elements(path):
        values = element.attrib
        if element.tag == "net":
            left_hand = is_true(values.get("lefthand"))
        elif element.tag == "location":
            location = dict(values)
        elif element.tag == "edge":
            usable = [lane for lane in element.findall("lane") if _allows_cars(lane)]
            lanes |= {(values["id"], lane.attrib["index"]): parse_shape(lane.attrib["shape"]) for lane in usable}
            for lane in usable:
                elevations_m |= _elevations_m(lane.attrib["shape"])
            if usable and values.get("function", "normal") == "normal":
                edges[values["id"]] = lanes[values["id"], usable[0].attrib["index"]], float(usable[0].attrib["length"])
        elif element.tag == "connection" and values.get("dir", "").lower() != "t" and _allows_cars(element):
            ends = (values["from"], values["fromLane"]), (values["to"], values["toLane"])
            if all(end in lanes for end in ends):
                turns[values["from"]].add(values["to"])
    row = {name: index for index, name in enumerate(edges)}
    return Roads(
        ids=list(edges),
        lines=_lines([shape for shape, _ in edges.values()]),
        lengths=np.array([length for _, length in edges.values()]),
        successors=[sorted(row[to] for to in turns[name] if to in row) for name in edges],
        lanes=_lines([shape for shape in lanes.values() if len(shape) > 1]),
        location=location,
        left_hand=left_hand,
        elevation_m=(min(elevations_m, default=0), max(elevations_m, default=0)),
    )


def _elevations_m(shape: str) -> set[float]:
    """SUMO leaves out a z of zero."""
    if shape.count(",") == shape.count(" ") + 1:
        return {0.0}
    return {float(f"{point},0".split(",")[2]) for point in shape.split()}


def read_lanes(path: Path) -> Lanes:
    shapes, widths_m, without_cars = [], [], set()
    for lane in (lane for edge in elements(path) if edge.tag == "edge" for lane in edge.findall("lane")):
        if not any(map(is_car, lane.get("allow", "").split() or ["all"])):
            without_cars.add(lane.attrib["id"])
        elif len(shape := parse_shape(lane.attrib["shape"])) > 1:
            shapes.append(shape)
            widths_m.append(float(lane.get("width", LANE_WIDTH_M)))
    return Lanes(_lines(shapes), np.array(widths_m), frozenset(without_cars))


def _lines(shapes: list[NDArray]) -> NDArray[np.object_]:
    if not shapes:
        return np.empty(0, dtype=object)
    owner = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
    return shapely.linestrings(np.concatenate(shapes), indices=owner)
