"""Buildings out of a SUMO polygon file."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.frame import Frame
from sumo_networks.location import frame_of
from sumo_networks.osm.buildings import OPEN
from sumo_networks.outlines import Outlines
from sumo_networks.xml_files import elements, is_true, named_file, parse_shape


def poly_outlines(paths: list[Path], frame: Frame, level_m: float) -> Outlines:
    """The polygons whose type is `building` or `building.*`, in `frame`. Parameters are read as OpenStreetMap tags."""
    outlines, seen = Outlines(), set()
    for element, own in (polygon for path in paths for polygon in _polygons(path.resolve(), frame)):
        tags = {param.get("key", ""): param.get("value", "") for param in element.findall("param")}
        family, _, kind = element.get("type", "").lower().partition(".")
        if family in ("building", "building:part"):
            tags.setdefault(family, kind or "yes")
        text = element.get("shape", "")
        # polyconvert repeats an outline for each type that its tags match.
        if not tags.keys() & {"building", "building:part"} or (text, tags.get("height")) in seen:
            continue
        seen.add((text, tags.get("height")))
        points = parse_shape(text)
        if len(points) < 3 or not (is_true(element.get("fill")) or (points[0] == points[-1]).all()):
            outlines.add_tagged(tags, OPEN, level_m)
        else:
            points = frame.from_crs(points) if is_true(element.get("geo")) else _moved(points, own, frame)
            outlines.add_tagged(tags, shapely.polygons(np.vstack([points, points[:1]])), level_m)
    outlines.transform(lambda xy: xy)
    return outlines


def _polygons(path: Path, own: Frame, includers: tuple[Path, ...] = ()) -> Iterator[tuple[Element, Frame]]:
    """Every polygon that SUMO would load from the file, at any depth, and the frame that it is drawn in.

    SUMO cannot be asked for them: it ignores a file's <location>, and does not list a polygon's parameters.
    """
    if path in includers:
        raise InputError(f"{path} includes itself.")
    stream = elements(path)
    for element in chain([next(stream)], chain.from_iterable(map(Element.iter, stream))):
        if element.tag == "location":
            own = frame_of(element.attrib)
        elif element.tag == "include":
            yield from _polygons(named_file(element.get("href", ""), path), own, (*includers, path))
        elif element.tag == "poly":
            yield element, own


def _moved(points: NDArray, own: Frame, frame: Frame) -> NDArray:
    """From the coordinates of a file that may have been made for another network."""
    if own.projection and frame.projection and own.projection != frame.projection:
        return frame.from_crs(own.to_crs(points))
    if own.projection == frame.projection:
        return frame.from_net(points - own.net_offset + frame.net_offset)
    return frame.from_net(points)
