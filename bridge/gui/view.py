"""What a picture of one slot shows, and in which colours. sumo-gui, the renderer and the report all draw from this."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float]
LinkKind = Literal["direct", "feeder", "reflected", "transmitted"]
CarKind = Literal["secure", "outage", "eavesdropper"]

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes and dashes repeat what colours say.
COLOURS = {
    "ground": "#F7F6F2",
    "road": "#D9D7D0",
    "low": "#CDD5DF",
    "high": "#56647A",
    "ink": "#1B2430",
    "traffic": "#8D8B84",
    "direct": "#6B7480",
    "feeder": "#1B2430",
    "reflected": "#0072B2",
    "transmitted": "#E69F00",
    "secure": "#009E73",
    "outage": "#D55E00",
    "eavesdropper": "#B5408C",
    "trail": "#56B4E9",
}
LABELS = {
    "secure": "User, secure",
    "outage": "User, in outage",
    "eavesdropper": "Eavesdropper",
    "feeder": "BS to surface",
    "reflected": "Reflected",
    "transmitted": "Transmitted",
    "direct": "Direct",
    "blocked": "Blocked (dashed)",
}
TRAIL_SLOTS = 120


@dataclass(frozen=True)
class Link:
    kind: LinkKind
    start: Point
    end: Point
    blocked: bool


@dataclass(frozen=True)
class SeatedCar:
    kind: CarKind
    name: str
    xy_m: Point
    status: str
    """Whether it is served in this slot and, if not, why."""
    links: str
    """Which of its links are blocked."""


@dataclass(frozen=True)
class Platform:
    """What carries the surface."""

    flies: bool = True
    yaw_deg: float = 0.0
    end_xy_m: Point | None = None

    @property
    def symbol(self) -> str:
        return "uav" if self.flies else "roof"

    @property
    def label(self) -> str:
        return "UAV" if self.flies else "Surface on a building"


class Reading(NamedTuple):
    label: str
    value: str
    over: str = ""
    """How it sums up the episode so far, if it does."""


@dataclass(frozen=True)
class View:
    """Places are in the site's frame."""

    slot: int
    trail_xy_m: list[Point]
    """Ends at the UAV."""
    cars: list[SeatedCar]
    links: list[Link]
    traffic_xy_m: NDArray
    queue: list[float]
    secrecy_mbps: list[float]
    readings: list[Reading]
    bs_xy_m: Point
    platform: Platform
    height_m: float
    """Of the surface."""

    @property
    def panel_rows(self) -> list[tuple[str, str]]:
        """The readings for a narrow panel: those of this slot, a heading, then those of the episode so far."""
        now, so_far = ([each[:2] for each in self.readings if bool(each.over) == summed] for summed in (False, True))
        return now + [("So far in this episode:", "")] * bool(so_far) + so_far

    @property
    def uav_xy_m(self) -> Point:
        return self.trail_xy_m[-1]


def rgb(colour: str) -> NDArray[np.int64]:
    return np.array(list(bytes.fromhex(COLOURS[colour][1:])))


def height_scale_m(top_m: NDArray) -> float:
    """The height that gets the darkest shade. One tower must not wash out the rest."""
    return float(10 * np.ceil(max(np.percentile(top_m, 95), 20) / 10)) if len(top_m) else 20.0


def height_shades(top_m: NDArray) -> NDArray[np.int64]:
    """A colour for each building, darker with height: [buildings, 3]."""
    share = (top_m / height_scale_m(top_m)).clip(0, 1)[:, None]
    return np.round(rgb("low") + share * (rgb("high") - rgb("low"))).astype(np.int64)
