"""The kinds of file that --buildings takes."""

from pathlib import Path

from sumo_networks.frame import Frame
from sumo_networks.options import BuildOptions
from sumo_networks.osm_buildings import osm_outlines
from sumo_networks.osm_file import read_osm
from sumo_networks.outlines import Outlines
from sumo_networks.poly_file import poly_outlines
from sumo_networks.xml_files import file_kind


def read_outlines(path: Path, frame: Frame, options: BuildOptions) -> Outlines:
    """The buildings of a file given with --buildings, in `frame`."""
    if not {".xml", ".osm", ".pbf", ".poly", ".add"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        from sumo_networks.gis_file import gis_outlines

        return gis_outlines(path, frame, options)
    if file_kind(path) != "osm":
        return poly_outlines([path], frame, options.level_height)
    outlines = osm_outlines(read_osm(path), options.level_height)
    outlines.transform(frame.from_crs)
    return outlines
