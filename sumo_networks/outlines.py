"""From the outlines and parts that any reader finds, to prisms."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from sumo_networks import heights
from sumo_networks.buildings import Buildings

FALLBACK_HEIGHT_M = 10.0
ASSUMED_RANGE_M = (6.0, 20.0)
ENOUGH_KNOWN_HEIGHTS = 10
ROOF_THICKNESS_M = 1.0
SLIVER_M = 0.5
BRIDGE_BASE_M = 5.0
"""The usual headroom over a road."""


@dataclass
class Outline:
    shape: shapely.Geometry
    top_m: float | None
    base_m: float = 0.0
    kind: str = "yes"
    is_part: bool = False


@dataclass
class Outlines:
    """What a reader found in its file."""

    items: list[Outline] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)
    """How many buildings could not be given a shape, by reason."""
    underground: int = 0
    bridges_raised: int = 0
    other_rows: int = 0
    """Rows of a table that are no buildings."""
    from_osm: bool = False

    def add_tagged(self, tags: heights.Tags, shape: shapely.Geometry | str, level_m: float) -> None:
        """Add something with OpenStreetMap's tags. In place of a shape, a text says why it has none."""
        building, part = heights.kind_of(tags, "building"), heights.kind_of(tags, "building:part")
        if not (kind := building or part):
            return
        if heights.is_underground(tags):
            self.underground += 1
        elif not isinstance(shape, str):
            top_m, base_m = heights.top_m(tags, level_m), heights.base_m(tags, level_m)
            if base_m is None and heights.is_bridge(tags):
                self.bridges_raised += 1
                base_m = BRIDGE_BASE_M
                if top_m and not heights.has_height(tags):  # Its storeys begin at its floor.
                    top_m += base_m
            kind = "bridge" if heights.is_bridge(tags) else kind
            self.items.append(Outline(shape, top_m, base_m or 0.0, kind, is_part=not building))
        elif building:
            self.lost[shape] += 1

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out or assumed, for the build's account."""
        counts = {
            "rows are not marked as buildings and were left out; --building-rows chooses others.": self.other_rows,
            "underground structures block nothing and were left out.": self.underground,
            f"bridges have no base, and were raised {BRIDGE_BASE_M:g} m over the road.": self.bridges_raised,
        }
        return tuple(f"{count} {text}" for text, count in counts.items() if count)

    @property
    def shapes(self) -> NDArray[np.object_]:
        return np.array([item.shape for item in self.items], dtype=object)

    def transform(self, change: Callable[[NDArray], NDArray]) -> None:
        """Move every shape to other coordinates and make it valid. One with no area is lost."""
        shapes = shapely.transform(self.shapes, change)
        shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = shapely.Polygon()
        faulty = ~shapely.is_valid(shapes)
        shapes[faulty] = shapely.make_valid(shapes[faulty], method="structure", keep_collapsed=False)
        solid = shapely.area(shapes) > 0
        for item, shape, has_area in zip(self.items, shapes, solid, strict=True):
            item.shape = shape
            if not has_area and not item.is_part:
                self.lost["the outline has no area"] += 1
        self.items = [item for item, has_area in zip(self.items, solid, strict=True) if has_area]


def typical_height_m(items: list[Outline]) -> float:
    """The height to assume: the median of those known, within reason, since towers are tagged more than houses."""
    known = [item.top_m for item in items if item.top_m and not item.is_part]
    if len(known) < ENOUGH_KNOWN_HEIGHTS:
        return FALLBACK_HEIGHT_M
    return round(float(np.clip(np.median(known), *ASSUMED_RANGE_M)), 1)


def to_prisms(items: list[Outline], assume_m: Callable[[Outline], float]) -> Buildings:
    """Where a building has parts, they replace its outline. A part with no height of its own takes the building's."""

    def prism(item: Outline, top_m: float | None) -> tuple[float, float]:
        top_m = top_m or assume_m(item)
        if top_m <= item.base_m:  # The height was counted from the raised floor.
            top_m += item.base_m
        is_canopy = item.kind in ("roof", "carport") and not item.base_m
        return max(top_m - ROOF_THICKNESS_M, 0.0) if is_canopy else item.base_m, top_m

    wholes, parts = [item for item in items if not item.is_part], [item for item in items if item.is_part]
    tree = shapely.STRtree([whole.shape for whole in wholes])
    prisms, carved = [], defaultdict(list)
    for part in parts:
        owners = [
            index
            for index in tree.query(part.shape, "intersects")
            if wholes[index].shape.intersection(part.shape).area > part.shape.area / 2
        ]
        inherited_m = next((wholes[index].top_m for index in owners if (wholes[index].top_m or 0) > part.base_m), None)
        floor_m = max((wholes[index].base_m for index in owners if wholes[index].kind == "bridge"), default=0.0)
        prisms.append((part.shape, *prism(replace(part, base_m=part.base_m or floor_m), part.top_m or inherited_m)))
        for index in owners:
            carved[index].append(prisms[-1])
    for index, whole in enumerate(wholes):
        base_m, top_m = prism(whole, whole.top_m)
        shape = whole.shape
        # Parts that all start above the ground are roofs and turrets: the body below them is the outline's.
        if any(part_base_m <= base_m for _, part_base_m, _ in carved[index]):
            rest = shape.difference(shapely.union_all([part_shape for part_shape, _, _ in carved[index]]))
            shape = rest.intersection(rest.buffer(-SLIVER_M).buffer(2 * SLIVER_M, join_style="mitre"))
            shape = shapely.MultiPolygon([piece for piece in shapely.get_parts(shape) if piece.geom_type == "Polygon"])
        if shape.area > 0:
            prisms.append((shape, base_m, top_m))
    return Buildings.of(prisms)
