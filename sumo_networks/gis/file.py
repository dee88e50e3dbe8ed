"""Buildings out of anything that geopandas reads."""

import io
import zlib
from pathlib import Path
from typing import Any

import geopandas
import shapely

from startwin_core.errors import InputError
from sumo_networks.build.options import BuildOptions
from sumo_networks.frame import Frame
from sumo_networks.gis.columns import tags_of
from sumo_networks.outlines import Outlines
from sumo_networks.xml_files import open_bytes


def gis_outlines(path: Path, frame: Frame, options: BuildOptions) -> Outlines:
    """The file's polygons, in `frame`."""
    table = _read_table(path)
    if table.crs is None and frame.projection is not None:
        raise InputError(f"{path} does not say which coordinate system it is in. Set its CRS, or add its .prj file.")
    outlines = Outlines()
    for shape, tags in zip(table.geometry.force_2d(), tags_of(table, path, options), strict=True):
        if tags is None:
            outlines.other_rows += 1
            continue
        polygons = [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.geom_type == "Polygon"]
        outlines.add_tagged(
            tags, shapely.MultiPolygon(polygons) if polygons else "it is no polygon", options.level_height
        )
    if outlines.other_rows == len(table) > 0:
        raise InputError(f"No row of {path} is marked as a building. Choose the rows with --building-rows.")
    outlines.transform(frame.from_net if table.crs is None else lambda xy: frame.from_crs(xy, table.crs))
    return outlines


def _read_table(path: Path) -> Any:
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return geopandas.read_parquet(path)
        if text := _geojson_in(path):
            return geopandas.read_file(io.BytesIO(text), on_invalid="fix")
        layers = geopandas.list_layers(path).dropna()
        if len(layers) > 1:
            layers = layers[layers.geometry_type.str.contains("Polygon|Unknown")]
        names = [name for name in layers.name if "build" in name.lower()] or list(layers.name)
        table = geopandas.read_file(path, layer=names[0], on_invalid="fix") if len(names) == 1 else None
    except (RuntimeError, ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is empty, cut off or no file of shapes ({error}).") from None
    if table is None:
        raise InputError(f"{path} must have one layer of polygons, or one named 'buildings'; it has {names}.")
    return table


def _geojson_in(path: Path) -> bytes | None:
    """GeoJSON under a name that would mislead GDAL. Microsoft's .csv.gz tiles hold a feature on each line."""
    if path.suffix.lower() not in (".csv", ".gz", ".bz2"):
        return None
    with open_bytes(path) as file:
        return b"{" + file.read() if file.read(1) == b"{" else None
