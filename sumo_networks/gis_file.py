"""Buildings out of anything that geopandas reads."""

from pathlib import Path
from typing import Any

import geopandas
import pandas
import shapely

from sumo_networks.errors import InputError
from sumo_networks.frame import Frame
from sumo_networks.heights import FOOT_M, parse_length_m
from sumo_networks.options import BuildOptions
from sumo_networks.outlines import Outlines

HEIGHT_COLUMNS = ("height", "height_m", "building:height", "building_height", "measuredheight")
_OTHER_TAGS = {
    "min_height": ("min_height", "base_height"),
    "building:levels": ("building:levels", "building_levels", "levels", "num_floors", "floors"),
    "building:min_level": ("building:min_level", "min_floor"),
    **{name: (name,) for name in ("building", "building:part", "location")},
}


def gis_outlines(path: Path, frame: Frame, options: BuildOptions) -> Outlines:
    """The file's polygons, in `frame`."""
    table = _read_table(path)
    if table.crs is None and frame.projection is not None:
        raise InputError(f"{path} does not say which coordinate system it is in. Set its CRS, or add its .prj file.")
    columns = _tag_columns(path, [str(name) for name in table.columns if name != table.geometry.name], options)
    outlines = Outlines()
    values = table[list(columns.values())].to_numpy(dtype=object)
    for shape, row in zip(table.geometry.force_2d(), values, strict=True):
        tags = {tag: str(value) for tag, value in zip(columns, row, strict=True) if not pandas.isna(value)}
        for tag in tags.keys() & {"height", "min_height"} if options.height_unit == "ft" else ():
            if tags[tag].replace(".", "", 1).isdigit():
                tags[tag] = f"{float(tags[tag]) * FOOT_M:f}"
        if "building:part" not in tags:
            tags.setdefault("building", "yes")
        polygons = [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.geom_type == "Polygon"]
        outlines.add_tagged(
            tags, shapely.MultiPolygon(polygons) if polygons else "it is no polygon", options.level_height
        )
    if options.height_column and not any(parse_length_m(str(value)) for value in table[columns["height"]]):
        raise InputError(f"The column '{options.height_column}' of {path} holds no heights.")
    outlines.transform(frame.from_net if table.crs is None else lambda xy: frame.from_crs(xy, table.crs))
    return outlines


def _read_table(path: Path) -> Any:
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return geopandas.read_parquet(path)
        layers = geopandas.list_layers(path).dropna()
        if len(layers) > 1:
            layers = layers[layers.geometry_type.str.contains("Polygon|Unknown")]
        names = [name for name in layers.name if "build" in name.lower()] or list(layers.name)
        table = geopandas.read_file(path, layer=names[0], on_invalid="fix") if len(names) == 1 else None
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path} is empty, cut off or no file of shapes ({error}).") from None
    if table is None:
        raise InputError(f"{path} must have one layer of polygons, or one named 'buildings'; it has {names}.")
    return table


def _tag_columns(path: Path, names: list[str], options: BuildOptions) -> dict[str, str]:
    """For each OpenStreetMap tag, the column that plays its part."""
    by_lower = {name.lower(): name for name in names}
    wanted = {"height": (options.height_column.lower(),) if options.height_column else HEIGHT_COLUMNS, **_OTHER_TAGS}
    columns = {tag: by_lower[name] for tag, choices in wanted.items() for name in reversed(choices) if name in by_lower}
    if options.height_column and "height" not in columns:
        raise InputError(f"{path} has no column '{options.height_column}'. Its columns are: {', '.join(names)}.")
    if not columns.keys() & {"height", "building:levels"} and options.default_height is None:
        raise InputError(
            f"{path} has no height column. Name one with --height-column ({', '.join(names) or 'it has none'}), "
            "or give --default-height."
        )
    return columns
