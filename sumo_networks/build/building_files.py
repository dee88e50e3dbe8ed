"""The kinds of file that --buildings takes."""

from pathlib import Path

from sumo_networks.build.options import BuildOptions
from sumo_networks.frame import Frame
from sumo_networks.osm.buildings import osm_outlines
from sumo_networks.osm.file import read_osm
from sumo_networks.outlines import Outlines
from sumo_networks.scenarios.poly_file import poly_outlines
from sumo_networks.xml_files import content_suffix, file_kind


def is_table(path: Path) -> bool:
    """Whether it is a GIS file, and not one of SUMO or OpenStreetMap."""
    return content_suffix(path) not in (".xml", ".osm", ".pbf", ".poly", ".add")


def read_outlines(path: Path, frame: Frame, options: BuildOptions) -> Outlines:
    """The buildings of a file given with --buildings, in `frame`."""
    if is_table(path):
        from sumo_networks.gis.file import gis_outlines

        return gis_outlines(path, frame, options)
    if file_kind(path) != "osm":
        return poly_outlines([path], frame, options.level_height)
    outlines = osm_outlines(read_osm(path), options.level_height)
    outlines.transform(frame.from_crs)
    return outlines
