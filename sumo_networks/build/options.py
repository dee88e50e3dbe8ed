"""What a user may choose when building a site."""

import re
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from startwin_core.schema import Schema
from sumo_networks.frame import Frame
from sumo_networks.site import MAX_SIZE_M

_NUMBER = r"\s*([-+]?\d+(?:\.\d*)?)\s*"


class Place(Schema):
    """A point typed as "LAT,LON" or, in metres, as "Xm,Ym"."""

    xy: tuple[float, float]
    """(longitude, latitude), or (x, y)."""
    in_degrees: bool

    @model_validator(mode="wrap")
    @classmethod
    def _from_text(cls, text: Any, validate: Any) -> Any:
        if not isinstance(text, str):
            return validate(text)
        if metres := re.fullmatch(f"{_NUMBER}m\\s*,{_NUMBER}m\\s*", text):
            return validate({"xy": metres.groups(), "in_degrees": False})
        degrees = re.fullmatch(f"{_NUMBER},{_NUMBER}", text)
        if not degrees or abs(float(degrees[1])) > 90 or abs(float(degrees[2])) > 180:
            raise ValueError(f"'{text}' is neither LAT,LON in degrees (60.17,24.94) nor metres (250m,40m)")
        return validate({"xy": degrees.groups()[::-1], "in_degrees": True})

    def in_frame(self, frame: Frame) -> NDArray[np.float64]:
        return frame.from_crs(self.xy) if self.in_degrees else np.array(self.xy)


class BuildOptions(Schema):
    """Whatever is left unset is chosen from the map."""

    name: str | None = None
    center: Place | None = None
    """Metres are the SUMO network's own coordinates."""
    size: float = Field(500.0, ge=50, le=MAX_SIZE_M)
    bs: Place | None = None
    """Metres are from the service area's south-west corner, as for `uav_start`."""
    uav_start: Place | None = None
    left_hand: bool | None = None
    cars: int | None = Field(None, ge=1, le=5000)
    buildings: Path | None = None
    building_rows: str | None = None
    """COLUMN=VALUE,VALUE or `all`."""
    height_column: str | None = None
    base_column: str | None = None
    """A column's name, or `none`."""
    height_unit: Literal["m", "ft"] | None = None
    default_height: float | None = Field(None, gt=0, le=1000)
    level_height: float = Field(3.0, gt=0, le=20)
    fcd: Path | None = None
    begin: float | None = Field(None, ge=0)
    end: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.begin is not None and self.end is not None and self.begin >= self.end:
            raise ValueError("--begin must come before --end")
        if self.building_rows not in (None, "all") and not re.fullmatch(".+=.+", str(self.building_rows)):
            raise ValueError("--building-rows takes COLUMN=VALUE,VALUE or all")
        return self
