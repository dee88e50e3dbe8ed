"""Frames from SUMO's <location> element."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pyproj import Geod
from pyproj.exceptions import ProjError

from startwin_core.errors import InputError
from sumo_networks.frame import Frame

SAME_SCALE = 0.002
MAX_STRETCH = 0.02


def local_frame(lon: float, lat: float) -> Frame:
    """True metres and true north around a place, in either hemisphere."""
    return Frame(projection=f"+proj=tmerc +lat_0={lat:.5f} +lon_0={lon:.5f} +k=1 +ellps=WGS84 +units=m +no_defs")


def frame_of(location: Mapping[str, str]) -> Frame:
    """The frame whose coordinates are the file's own."""
    projection = location.get("projParameter", "!")
    offset = [float(value) for value in location.get("netOffset", "0,0").split(",")]
    return Frame(projection=projection if len(projection) > 1 else None, net_offset=(offset[0], offset[1]))


def in_metres(frame: Frame, near_xy: np.ndarray, path: Path) -> Frame:
    """The frame scaled to true metres near a point. A unit of Web Mercator is half a metre in Helsinki."""
    if frame.projection is None:
        return frame
    try:
        lon, lat = frame.to_crs(near_xy + np.array([[0, 0], [100, 0], [0, 100]])).T
    except ProjError as error:
        raise InputError(f"{path} has a projection that PROJ does not know: {error}") from None
    east, north = Geod(ellps="WGS84").inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2] / 100
    if not abs(east / north - 1) < MAX_STRETCH:
        raise InputError(
            f"{path} is in a projection that distorts shapes. Convert it again with netconvert --proj.utm."
        )
    scale = float(east + north) / 2
    return frame if abs(scale - 1) < SAME_SCALE else frame.model_copy(update={"metres_per_unit": scale})
