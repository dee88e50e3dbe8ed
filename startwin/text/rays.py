"""`site los`: line of sight for the rays in a table."""

import csv
import io
import math
from pathlib import Path
from typing import TextIO

import numpy as np

from bridge.blockage.rays import Blockage
from startwin.text.cells import as_text, number_in
from startwin_core.errors import InputError
from sumo_networks.site import MARGIN_M, Site

DEGREES, METRES = ("lon1", "lat1", "h1", "lon2", "lat2", "h2"), ("x1", "y1", "h1", "x2", "y2", "h2")
MAX_MEGABYTES = 500


def answer_rays(site: Site, path: Path, out: TextIO) -> None:
    """Write the table's rows again, with a column `blocked`."""
    header, rows, delimiter = _read_table(path)
    names = _names(header)
    wanted = DEGREES if set(DEGREES) <= set(names) else METRES
    columns = [names.index(name) for name in wanted]
    for line, row in rows:
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(f"{path}, line {line}: there are more cells than columns. Write decimals with a point.")
    ends = np.array([[_number(row, column, names, path, line) for column in columns] for line, row in rows]).reshape(
        -1, 2, 3
    )
    if wanted is DEGREES:
        ends[..., :2] = site.info.frame.from_crs(ends[..., :2])
    known = (np.abs(ends[..., :2] - site.info.size_m / 2) <= site.info.size_m / 2 + MARGIN_M).all(axis=(1, 2))
    for line, _ in (rows[index] for index in np.flatnonzero(~known | (ends[..., 2] < 0).any(axis=1))):
        raise InputError(
            f"{path}, line {line}: the ray is under the ground, or over {MARGIN_M:g} m outside the service area, where "
            "the site has no buildings. Check the columns' order, or build the site with another --center or --size."
        )
    blocked = Blockage(site.buildings).blocks(ends[:, 0], ends[:, 1])
    kept = [column for column, name in enumerate(names) if name != "blocked"]
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerow([*(as_text(header[column]) for column in kept), "blocked"])
    for (_, row), answer in zip(rows, blocked, strict=True):
        writer.writerow([*(as_text(row[column]) if column < len(row) else "" for column in kept), int(answer)])


def _names(header: list[str]) -> list[str]:
    return [name.strip().lower() for name in header]


def _read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """The header, the numbered rows below it, and the delimiter: whichever makes a line name the columns."""
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise InputError(f"{path} is over {MAX_MEGABYTES} MB. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for header in reader:
                if any(all(_names(header).count(name) == 1 for name in wanted) for wanted in (DEGREES, METRES)):
                    rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row)) and row != header]
                    return header, rows, delimiter
                if reader.line_num > 20:
                    break
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}).") from None
    raise InputError(f"{path} needs a header that names lat1,lon1,h1,lat2,lon2,h2 or x1,y1,h1,x2,y2,h2, each once.")


def _number(row: list[str], column: int, names: list[str], path: Path, line: int) -> float:
    cell = row[column] if column < len(row) else ""
    if not math.isfinite(value := number_in(cell)):
        raise InputError(f"{path}, line {line}: {names[column]} is '{cell}', which is not a number.")
    return value
