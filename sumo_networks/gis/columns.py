"""What a GIS table's columns say, as OpenStreetMap tags. Where they could mean two things, the user is asked."""

import json
import re
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import pandas

from startwin_core.errors import InputError
from sumo_networks.build.options import BuildOptions
from sumo_networks.heights import parse_length_m

Rows = list[dict[str, str]]
"""Each row's filled cells as text, by the column's name in lower case."""

_HEIGHTS = ("height", "building:height", "height_m", "building_height", "measuredheight")
_BASES = ("min_height", "building:min_height", "base_height")
_OTHER_TAGS = {
    "building:levels": ("building:levels", "building_levels", "levels", "num_floors", "floors"),
    "building:levels:underground": (
        "building:levels:underground",
        "building_levels_underground",
        "num_floors_underground",
    ),
    "building:min_level": ("building:min_level", "building_min_level", "min_floor"),
    "building:part": ("building:part", "building_part"),
    "is_underground": ("is_underground", "is_undergr"),  # A shapefile cuts names to ten letters.
    **{name: (name,) for name in ("building", "location", "underground", "layer", "parking", "bridge")},
}
_TAG_BUNDLES = ("other_tags", "tags")
"""Where GDAL and pyrosm put the tags that have no column."""
_CLASS_COLUMNS = re.compile(r"(f|feat|feature|object|obj)?_?(type|class)|category|kind|theme|descriptivegroup")
_BUILDING_KINDS = {
    *("yes", "house", "detached", "apartments", "residential", "commercial", "industrial", "retail", "office"),
    *("garage", "garages", "shed", "roof", "school", "church", "hospital", "warehouse", "tower"),
}
_ROOF_STATISTIC = re.compile(r"(max|avg|mean|median)_(height|hgt|h)|(height|hgt|h)_?(max|avg|mean|median)")
_NO = ("0", "false", "f", "no")
_UNIT_COLUMNS = re.compile("units?$|uom$")
_FEET = re.compile(r"(?<![a-z])(ft|feet|foot)(?![a-z])|(ft|feet)$")
_BARE_NUMBER = re.compile(r"[\d.,]+")
MIN_ROWS_TO_JUDGE = 5


def tags_of(table: Any, path: Path, options: BuildOptions) -> list[dict[str, str] | None]:
    """For each row its tags, or None if it is no building."""
    names = [str(name) for name in table.columns if name != table.geometry.name]
    used = [name for name in names if _is_used(name.lower(), options)]
    rows = [_cells(used, values) for values in table[used].to_numpy(dtype=object)]
    columns = _Columns(path, names, rows)
    chosen = columns.building_rows(options.building_rows)
    columns.rows = [row for row, is_building in zip(rows, chosen, strict=True) if is_building]
    heights = columns.heights(options)
    lengths = {"height": heights, "min_height": columns.bases(options.base_column, heights)}
    unit = options.height_unit or columns.unit([*heights, *lengths["min_height"]], table.crs)

    def tags(row: dict[str, str]) -> dict[str, str]:
        found = {
            tag: row[name] for tag, names in (lengths | _OTHER_TAGS).items() for name in names[::-1] if name in row
        }
        for tag in lengths.keys() & found.keys():
            if unit == "ft" and _BARE_NUMBER.fullmatch(found[tag]):
                found[tag] += " ft"
        if found.get("building:part", "no").lower() in _NO:
            found.setdefault("building", "yes")
        return found

    return [tags(row) if is_building else None for row, is_building in zip(rows, chosen, strict=True)]


def _is_used(name: str, options: BuildOptions) -> bool:
    """An export of OpenStreetMap may have hundreds of columns."""
    chosen = (options.height_column, options.base_column, (options.building_rows or "").partition("=")[0])
    listed = chain(_HEIGHTS, _BASES, _TAG_BUNDLES, *_OTHER_TAGS.values(), (one.lower() for one in chosen if one))
    return name in listed or bool(_CLASS_COLUMNS.fullmatch(name) or _UNIT_COLUMNS.search(name))


def _cells(names: list[str], values: Any) -> dict[str, str]:
    cells = {name.lower(): text for name, value in zip(names, values, strict=True) if (text := _text(value))}
    for bundle in cells.keys() & _TAG_BUNDLES:
        pairs = re.findall(r'"([^"]+)"\s*(?:=>|:)\s*"((?:[^"\\]|\\.)*)"', cells[bundle])
        cells = {key.lower(): value.replace('\\"', '"') for key, value in pairs} | cells
    return cells


def _text(value: Any) -> str:
    """A cell as a tag's value. A column of whole numbers or of booleans turns into floats where it has gaps."""
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    if not pandas.api.types.is_scalar(value) or pandas.isna(value):
        return ""
    return f"{value:f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value).strip()


class _Columns:
    """Chooses the columns that play each part."""

    def __init__(self, path: Path, names: list[str], rows: Rows) -> None:
        self._path, self._names, self.rows = path, names, rows
        self._known = {name.lower() for name in names}.union(*rows)

    def building_rows(self, choice: str | None) -> list[bool]:
        if choice == "all":
            return [True] * len(self.rows)
        if choice:
            name, _, listed = choice.partition("=")
            name, patterns = self._named(name), [value.strip() for value in listed.lower().split(",")]
            return [name in row and any(fnmatchcase(row[name].lower(), one) for one in patterns) for row in self.rows]
        if "building" in self._known:
            marks = ("building", *_OTHER_TAGS["building:part"])
            return [any(row.get(mark, "0").lower() not in _NO for mark in marks) for row in self.rows]
        for name in sorted(filter(_CLASS_COLUMNS.fullmatch, self._known)):
            values = {row[name].lower() for row in self.rows if name in row}
            if not values & {"building", "buildings"}:
                continue
            if kinds := sorted(values & _BUILDING_KINDS):
                raise InputError(
                    f"The column '{name}' of {self._path} calls some rows 'building' and others '{kinds[0]}'. "
                    f"Choose the rows, as in --building-rows {name}=building,{kinds[0]}, or give --building-rows all."
                )
            return [row.get(name, "").lower().startswith("building") for row in self.rows]
        return [True] * len(self.rows)

    def heights(self, options: BuildOptions) -> tuple[str, ...]:
        """The columns of the roof's height, the preferred one first."""
        if options.height_column:
            name = self._named(options.height_column)
            if self.rows and not self._lengths(name):
                raise InputError(f"The column '{options.height_column}' of {self._path} holds no heights.")
            return (name,)
        names = tuple(name for name in _HEIGHTS if name in self._known)
        if not names and not self._known & set(_OTHER_TAGS["building:levels"]) and options.default_height is None:
            raise InputError(
                f"{self._path} has no height column. Name one with --height-column "
                f"({', '.join(self._names) or 'it has none'}), or give --default-height."
            )
        if len(names) > 1 and names != _HEIGHTS[:2]:  # Those two are spellings of one OpenStreetMap tag.
            for row in self.rows:
                if len({round(length, 1) for name in names if (length := parse_length_m(row.get(name)))}) > 1:
                    raise InputError(
                        f"The columns {' and '.join(names)} of {self._path} give different heights. "
                        "Choose one with --height-column."
                    )
        return names

    def bases(self, choice: str | None, heights: tuple[str, ...]) -> tuple[str, ...]:
        """The columns of the open space under a building, as OpenStreetMap and Overture mean `min_height`."""
        if choice:
            return () if choice == "none" else (self._named(choice),)
        names = tuple(name for name in _BASES if name in self._known and name not in heights)
        foreign = any(map(_ROOF_STATISTIC.fullmatch, self._known)) or not set(heights) <= set(_HEIGHTS[:2])
        for name in names:
            raised = len(self._lengths(name))
            most_float = len(self.rows) >= MIN_ROWS_TO_JUDGE and raised > len(self.rows) / 2
            if raised and (name == "base_height" or foreign or (most_float and "building" not in self._known)):
                raise InputError(
                    f"The column '{name}' of {self._path} may be the open space under a building, the lowest point of "
                    f"its roof, or the ground's elevation. Give --base-column {name} for the first, or else "
                    "--base-column none."
                )
        return names

    def unit(self, names: list[str], crs: Any) -> str:
        """Metres, unless something in the file speaks of feet."""
        for name in names:
            if name.endswith("_m") or not any(_BARE_NUMBER.fullmatch(row.get(name, "")) for row in self.rows):
                continue
            stated = (row.get(key, "") for key in self._known if _UNIT_COLUMNS.search(key) for row in self.rows)
            signs = {
                "its name": [name],
                "the coordinate system": [axis.unit_name for axis in crs.axis_info] if crs else [],
                "a column of units": set(stated),
            }
            for sign, texts in signs.items():
                if any(_FEET.search(text.lower()) for text in texts):
                    raise InputError(
                        f"The column '{name}' of {self._path} may be in feet, going by {sign}. "
                        "Give --height-unit ft or --height-unit m."
                    )
        return "m"

    def _named(self, name: str) -> str:
        if name.lower() not in self._known:
            raise InputError(f"{self._path} has no column '{name}'. Its columns are: {', '.join(self._names)}.")
        return name.lower()

    def _lengths(self, name: str) -> list[float]:
        return [length for row in self.rows if (length := parse_length_m(row.get(name)))]
