"""Streaming through the XML files of SUMO and OpenStreetMap."""

import bz2
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from startwin_core.errors import InputError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def content_suffix(path: Path) -> str:
    """The suffix that says what a file holds: ".csv" for cars.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def named_file(name: str, named_in: Path) -> Path:
    """The file that another one names, relative to itself."""
    path = (named_in.parent / name).resolve()
    if not path.is_file():
        raise InputError(f"{named_in} names {path}, which does not exist.")
    return path


def open_bytes(path: Path) -> Any:
    """Open a file that may be compressed, going by its suffix."""
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def elements(path: Path) -> Iterator[ElementTree.Element]:
    """The root, for its tag and attributes, then each of its children whole. Memory stays flat."""
    try:
        with open_bytes(path) as file:
            events = ElementTree.iterparse(file, events=("start", "end"))
            _, root = next(events)
            yield root
            depth = 0
            for event, element in events:
                depth += 1 if event == "start" else -1
                if depth == 0:
                    yield element
                    del root[:]
    except (ElementTree.ParseError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is empty, cut off or not XML ({error}).") from None
    except (ValueError, LookupError):  # Python's parser takes Unicode, and encodings of one byte a character.
        with open_bytes(path) as file:
            declaration = file.read(100).partition(b"?>")[0].decode("ascii", "replace")
        raise InputError(f"{path} is in an encoding that cannot be read: {declaration}?>. Save it as UTF-8.") from None


def parse_shape(text: str) -> NDArray[np.float64]:
    """SUMO's "x,y x,y,z ..." as [points, 2]."""
    return np.array([point.split(",")[:2] for point in text.split()], dtype=float).reshape(-1, 2)


def file_kind(path: Path) -> str:
    """The tag that an XML file starts with; "osm" for PBF too."""
    return "osm" if path.suffix.lower() == ".pbf" else next(elements(path)).tag


def is_true(text: str | None) -> bool:
    """SUMO's spellings of true."""
    return (text or "").lower() in ("1", "true", "yes", "on", "x", "t")
