"""The traced gains that a site keeps. Reading them needs no Sionna."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from startwin_core.array_files import read_arrays, write_arrays
from startwin_core.errors import InputError
from startwin_core.schema import Schema
from startwin_core.storage import DamagedError, cache_folder
from sumo_networks.site import GAINS_FOLDER, SHAPES_FILE, Site

FORMAT = 1
CELL_M = 2.0
MOST_DB, STEP_DB = 60.0, 0.25
"""The largest loss over free space, which is also that of a place that no ray reached, and the resolution."""
LEAST_DB = MOST_DB - 255 * STEP_DB


@dataclass(frozen=True)
class Link:
    """What one map covers: from a place, or from every place of a grid, to a level plane."""

    kind: Literal["direct", "feeder", "air"]
    carrier_ghz: float
    source_xy_m: tuple[float, float] | None
    source_height_m: float
    plane_height_m: float

    @property
    def name(self) -> str:
        place = "at{:.2f},{:.2f}".format(*self.source_xy_m) if self.source_xy_m else "grid"
        return f"{self.kind}_{self.carrier_ghz:g}GHz_{place}_{self.source_height_m:g}m_to_{self.plane_height_m:g}m"


class Account(Schema):
    """How a map was traced."""

    shapes: str
    """A hash of the site's buildings and lanes."""
    sionna: str
    spacing_m: float
    """Of the grid of sources, at most."""
    rays: int
    """From each place of that grid."""
    unreached: float
    """The share of its entries that no ray reached."""


@dataclass(frozen=True)
class GainMap:
    """The power of all paths but the line of sight, as a loss over free space."""

    steps: NDArray[np.uint8]
    """[cells, rows of sources, columns of sources]: the loss is LEAST_DB plus so many STEP_DB."""
    cell_of: NDArray[np.int32]
    """[rows, columns] over the service area: the nearest cell that is kept."""
    account: Account
    checksum: str = ""


def shapes_digest(site: Site) -> str:
    """Of their values, so that line ends may change."""
    shapes = json.loads((site.folder / SHAPES_FILE).read_bytes())
    content = [site.info.size_m, *(shapes[key] for key in ("footprints", "base_m", "top_m", "lanes"))]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]


def gains_folder(site: Site) -> Path:
    """The built-in site's gains are in the cache, since an installed package is not ours to write to."""
    return cache_folder() / GAINS_FOLDER / shapes_digest(site) if site.is_built_in else site.folder / GAINS_FOLDER


def map_path(site: Site, link: Link) -> Path:
    return gains_folder(site) / f"{link.name}.safetensors"


def save_map(site: Site, link: Link, gains: GainMap) -> None:
    about = {"link": asdict(link), "account": gains.account.model_dump()}
    write_arrays(map_path(site, link), FORMAT, {"steps": gains.steps, "cell_of": gains.cell_of}, about)


def load_map(site: Site, link: Link) -> GainMap | None:
    """None if it has not been traced."""
    if not (path := map_path(site, link)).is_file():
        return None
    gains = _read(path, path.stat().st_mtime_ns)
    if gains.account.shapes != shapes_digest(site):
        raise InputError(f"{path} was traced in another site. Delete it, and run 'startwin site trace' again.")
    return gains


def stored_accounts(site: Site) -> dict[str, Account]:
    paths = sorted(gains_folder(site).glob("[!.]*.safetensors"))
    return {path.stem: _read(path, path.stat().st_mtime_ns).account for path in paths}


@lru_cache(maxsize=16)
def _read(path: Path, written_ns: int) -> GainMap:
    """A training's scenarios share one copy."""
    arrays, about = read_arrays(path, FORMAT)
    try:
        return GainMap(**arrays, account=Account(**about["account"]), checksum=arrays.checksum)
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedError(path, error) from None
