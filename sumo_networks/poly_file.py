"""Buildings out of a SUMO polygon file."""

from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from sumo_networks.frame import Frame
from sumo_networks.location import frame_of
from sumo_networks.osm_buildings import OPEN
from sumo_networks.outlines import Outlines
from sumo_networks.xml_files import elements, is_true, parse_shape


def poly_outlines(paths: list[Path], frame: Frame, level_m: float) -> Outlines:
    """The polygons whose type is `building` or `building.*`, in `frame`. Parameters are read as OpenStreetMap tags."""
    outlines, seen = Outlines(), set()
    for path in paths:
        own = frame
        for element in elements(path):
            if element.tag == "location":
                own = frame_of(element.attrib)
            elif element.tag == "poly":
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


def _moved(points: NDArray, own: Frame, frame: Frame) -> NDArray:
    """From the coordinates of a file that may have been made for another network."""
    if own.projection and frame.projection and own.projection != frame.projection:
        return frame.from_crs(own.to_crs(points))
    if own.projection == frame.projection:
        return frame.from_net(points - own.net_offset + frame.net_offset)
    return frame.from_net(points)
