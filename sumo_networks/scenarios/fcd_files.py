"""Reading what `sumo --fcd-output` wrote, as XML, CSV or Parquet."""

import re
import zlib
from array import array
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from startwin_core.errors import InputError
from sumo_networks.scenarios.fcd import Fcd
from sumo_networks.xml_files import content_suffix, elements, open_bytes

Timestep = tuple[str, Iterator[Mapping[str, Any]]]
"""A time as SUMO writes it, and the attributes of each vehicle."""
_COLUMNS = ("time", "id", "x", "y", "angle", "speed", "type", "lane", "edge", "tag")
_PREFIXES = ("timestep_", "vehicle_", "", "person_", "container_")
"""SUMO names the columns after whatever it writes first, even if that is a person."""


def read_fcd(path: Path, begin_s: float | None, end_s: float | None) -> tuple[Fcd, set[tuple[int, str]]]:
    """The data, in the file's coordinates, and the pairs of a vehicle's number and a lane that it used."""
    from sumolib.miscutils import parseTime

    times_s: list[float] = []
    vehicles: dict[str, tuple[int, str]] = {}
    lanes: set[tuple[int, str]] = set()
    rows = array("d")
    try:
        for time, cars in _from_table(path) if content_suffix(path) in (".csv", ".parquet") else _from_xml(path):
            time_s = parseTime(time)
            if time_s < (begin_s or 0):
                continue
            if end_s is not None and time_s > end_s:
                break
            for car in cars:
                number, _ = vehicles.setdefault(car["id"], (len(vehicles), car.get("type", "")))
                values = (car["x"], car["y"], car.get("angle", "nan"), car.get("speed", "nan"))
                rows.extend((len(times_s), number, *map(float, values)))
                lanes.add((number, car.get("lane", "")))
            times_s.append(time_s)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} lacks a time, id, x or y, or has one that is no number: {error}") from None
    table = np.array(rows).reshape(-1, 6)
    if content_suffix(path) == ".parquet":  # Only Parquet holds more than the centimetres of SUMO's text.
        table[:, 2:4] = table[:, 2:4].round(6 if (np.abs(table[:, 2:4]) <= (180, 90)).all() else 2)
        table[:, 4:] = table[:, 4:].round(2)
    fcd = Fcd(
        times_s=np.array(times_s),
        ids=np.array(list(vehicles), dtype=str),
        types=np.array([kind for _, kind in vehicles.values()], dtype=str),
        step=table[:, 0].astype(np.int64),
        vehicle=table[:, 1].astype(np.int64),
        xy=table[:, 2:4],
        angle_deg=table[:, 4],
        speed_mps=table[:, 5],
    )
    return fcd, lanes


def _from_xml(path: Path) -> Iterator[Timestep]:
    stream = elements(path)
    if (tag := next(stream).tag) != "fcd-export":
        raise InputError(f"{path} is not SUMO floating-car data: it starts with <{tag}>, not <fcd-export>.")
    for timestep in stream:
        if timestep.tag == "timestep":
            yield timestep.attrib["time"], (car.attrib for car in timestep.iterfind("vehicle"))


def _from_table(path: Path) -> Iterator[Timestep]:
    table = _read_table(path)
    columns = {
        name: table[prefix + name]
        for name in _COLUMNS
        for prefix in reversed(_PREFIXES)
        if prefix + name in table.column_names
    }
    if missing := [name for name in _COLUMNS[:4] if name not in columns]:
        raise InputError(f"{path} has no column for {', '.join(missing)}. Have SUMO write them, with a header.")
    has_lanes = "lane" in columns and columns["lane"].null_count < len(table)

    def is_vehicle(row: Mapping[str, Any]) -> bool:
        """An empty time step has a row without an id. People share the columns, and are on an edge but in no lane."""
        on_foot = has_lanes and "edge" in row and "lane" not in row
        return "id" in row and row.get("tag", "vehicle") == "vehicle" and not on_foot

    rows = (
        {name: value for name, value in row.items() if value is not None}
        for batch in table.from_pydict(columns).to_batches(2**16)
        for row in batch.to_pylist()
    )
    for time, group in groupby(rows, itemgetter("time")):
        yield str(time), filter(is_vehicle, group)


def _read_table(path: Path) -> Any:
    from pyarrow import csv, parquet

    try:
        with open_bytes(path) as file:
            if content_suffix(path) == ".parquet":
                return parquet.read_table(file)
            separator = re.search(rb"[^\w\r\n\"\x80-\xff]|$", file.readline())
            file.seek(0)
            # As text, so that the id 007 stays itself.
            types = {prefix + name: "string" for name in _COLUMNS for prefix in _PREFIXES}
            return csv.read_csv(
                file,
                parse_options=csv.ParseOptions(delimiter=(separator and separator[0].decode()) or ";"),
                convert_options=csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is empty, cut off or not a table with a header ({error}).") from None
