"""A site: one folder with roads, buildings, a service area, the BS's place and the UAV's start."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import Field

from startwin_core.errors import InputError
from startwin_core.schema import Schema
from startwin_core.storage import CHECKSUMS_SINCE, MISMATCH, DamagedError, read_record, write_record
from sumo_networks.buildings import Buildings
from sumo_networks.frame import Frame

FORMAT = 2
BUILT_IN = "intersection"
MAX_SIZE_M = 5000.0
MARGIN_M = 250.0
"""A site keeps the buildings this far around its service area."""
INFO_FILE, SHAPES_FILE, NET_FILE, PREVIEW_FILE = "site.json", "shapes.json", "roads.net.xml.gz", "preview.png"
SCENARIO_FILE, FCD_FILE, GAINS_FOLDER = "scenario/scenario.sumocfg", "fcd.npz", "gains"
_BUILT_IN_FOLDER = Path(__file__).parent / "data" / BUILT_IN


class Findings(Schema):
    """What a build found, assumed and lost. Counts are of the whole map, unless their name says otherwise."""

    buildings: int
    building_parts: int = 0
    buildings_in_area: int
    buildings_lost: int = 0
    """Tagged buildings that could not be given a shape."""
    lost_because: dict[str, int] = {}
    heights_assumed: int = 0
    assumed_height_m: float | None = None
    tallest_m: float
    tallest_in_area_m: float
    road_km: float
    """Road in the service area, each direction counted."""
    notes: tuple[str, ...] = ()


class SiteInfo(Schema):
    """The contents of site.json. Places are in metres from the service area's south-west corner."""

    name: str
    size_m: float = Field(gt=0, le=MAX_SIZE_M)
    bs_xy_m: tuple[float, float]
    uav_start_xy_m: tuple[float, float]
    left_hand: bool = False
    demand: Literal["generated", "scenario", "fcd"] = "generated"
    period_s: tuple[float, float] | None = None
    """The stretch of a scenario's time that episodes come from."""
    cars: int = Field(ge=1)
    """How many cars generated traffic holds, unless the seats need more."""
    frame: Frame = Frame()
    attribution: str = ""
    findings: Findings


@dataclass(frozen=True)
class Site:
    folder: Path
    info: SiteInfo
    buildings: Buildings
    lanes: NDArray[np.object_]
    """Lane centre lines."""

    @property
    def is_built_in(self) -> bool:
        return self.folder == _BUILT_IN_FOLDER

    @cached_property
    def _traffic_checksums(self) -> dict[str, str]:
        """For each file that the traffic depends on, by its path in the folder."""
        scenario, checksums = sorted((self.folder / SCENARIO_FILE).parent.rglob("*")), {}
        for path in filter(Path.is_file, [self.folder / NET_FILE, self.folder / FCD_FILE, *scenario]):
            with path.open("rb") as file:
                checksums[path.relative_to(self.folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
        return checksums

    @cached_property
    def traffic_digest(self) -> str:
        """A hash of everything in the site that the traffic depends on."""
        digest = hashlib.sha256(self.info.model_dump_json(include={"size_m", "demand", "period_s", "frame"}).encode())
        digest.update(bytes.fromhex("".join(self._traffic_checksums.values())))
        return digest.hexdigest()

    @property
    def digest(self) -> str:
        """A hash of everything in the site that a result depends on."""
        places = self.info.model_dump_json(include={"bs_xy_m", "uav_start_xy_m", "cars"})
        return hashlib.sha256(
            (self.traffic_digest + places).encode() + (self.folder / SHAPES_FILE).read_bytes()
        ).hexdigest()

    def save(self) -> None:
        """Write the description and the shapes beside the road network and the traffic, with all their checksums."""
        shapes = {
            "footprints": shapely.to_wkt(self.buildings.footprints, rounding_precision=-1).tolist(),
            "base_m": self.buildings.base_m.tolist(),
            "top_m": self.buildings.top_m.tolist(),
            "lanes": shapely.to_wkt(self.lanes, rounding_precision=2).tolist(),
        }
        files = {SHAPES_FILE: write_record(self.folder / SHAPES_FILE, FORMAT, shapes, indent=0)}
        record = self.info.model_dump(mode="json") | {"files": files | self._traffic_checksums}
        write_record(self.folder / INFO_FILE, FORMAT, record)


def in_area(xy_m: NDArray, size_m: float) -> NDArray[np.bool_]:
    """Whether each point is in a service area of this side. Shapes: [..., 2] -> [...]."""
    return np.asarray(((xy_m >= 0) & (xy_m <= size_m)).all(axis=-1))


def load_site(name: str | Path) -> Site:
    """The built-in site, or the one in a folder."""
    folder = _BUILT_IN_FOLDER if name == BUILT_IN else Path(name).resolve()
    if not (folder / INFO_FILE).is_file():
        raise InputError(f"{name} is not a site. Use '{BUILT_IN}', or a folder made by 'startwin site build'.")
    record = read_record(folder / INFO_FILE, FORMAT)
    stated = record.pop("files") if record.format >= CHECKSUMS_SINCE else {}
    info = SiteInfo.parse(record, str(folder / INFO_FILE))
    shapes = read_record(folder / SHAPES_FILE, FORMAT)
    try:
        footprints, lanes = (shapely.from_wkt(np.array(shapes[key], dtype=object)) for key in ("footprints", "lanes"))
        buildings = Buildings.of(list(zip(footprints, shapes["base_m"], shapes["top_m"], strict=True)))
    except (KeyError, ValueError, TypeError, shapely.errors.ShapelyError) as error:
        raise DamagedError(folder / SHAPES_FILE, error) from None
    site = Site(folder, info, buildings, lanes)
    for file, checksum in stated.items():
        found = shapes.checksum if file == SHAPES_FILE else site._traffic_checksums.get(file)
        if found != checksum:
            raise DamagedError(folder / file, "it is missing" if found is None else MISMATCH)
    return site
