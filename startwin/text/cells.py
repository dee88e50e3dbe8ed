"""Cells of CSV files, as spreadsheets write and read them."""

import math


def number_in(cell: str) -> float:
    """NaN if it holds none. No coordinate or height needs a thousands separator, so a comma is a decimal one."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula. Numbers stay numbers."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) and math.isnan(number_in(cell)) else cell
