"""Checks that files from different places describe the same streets."""

from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.build.sources import ON_ROAD_M, Source
from sumo_networks.buildings import Buildings
from sumo_networks.outlines import Outlines
from sumo_networks.scenarios.fcd import Fcd

NEIGHBOURING_M = 1000.0
MAX_SHARE_INDOORS = 0.2
"""Passages put a few percent of a real city's lanes inside buildings; a misplaced layer puts a third or more."""


def require_nearby(outlines: Outlines, source: Source, path: Path) -> None:
    """Refuse buildings that stand nowhere near the roads, which the share of lane indoors cannot show."""
    if not outlines.items:
        raise InputError(
            f"{path} holds no usable buildings{''.join(f'; {n} {why}' for why, n in outlines.lost.items())}."
        )
    gap_m = shapely.STRtree(source.road_lines).query_nearest(outlines.shapes, return_distance=True)[1].min()
    if gap_m > NEIGHBOURING_M:
        raise InputError(
            f"The buildings of {path} are {gap_m / 1000:,.1f} km from the nearest road, so the two files do not "
            "belong together. Check that they cover the same place, and the buildings' coordinate system."
        )


def require_aligned(buildings: Buildings, road_xy_m: NDArray, path: Path) -> None:
    indoors, _ = shapely.STRtree(buildings.at_height(1.0).footprints).query(shapely.points(road_xy_m), "within")
    if (share := len(set(indoors)) / len(road_xy_m)) > MAX_SHARE_INDOORS:
        raise InputError(
            f"{share:.0%} of the road would run through the buildings of {path}, so they are misplaced. "
            "Check their coordinate system, or make them again for this network."
        )


def fcd_on_roads(fcd: Fcd, source: Source, path: Path) -> Fcd:
    """The data in the source's frame. The file does not say what x and y are, so take the reading that fits best."""
    driving = fcd.xy if (standing := fcd.standing()).all() else fcd.xy[~standing]  # A car park may be far from a road.
    sample, tree = driving[:: len(driving) // 1000 + 1], shapely.STRtree(source.road_lines)
    readings = source.metric_readings() if np.ptp(fcd.xy, axis=0).max() > 1 else []
    if source.frame.projection and (np.abs(fcd.xy) <= (180, 90)).all():
        readings.insert(0, source.frame.from_crs)
    fits = []
    for reading in readings:
        points = shapely.points(reading(sample))
        _, gaps_m = tree.query_nearest(points, ON_ROAD_M, return_distance=True, all_matches=False)
        if len(gaps_m) > 0.8 * len(sample):
            fits.append((gaps_m.sum() + ON_ROAD_M * (len(sample) - len(gaps_m)), reading))
    if fits:
        return replace(fcd, xy=min(fits, key=itemgetter(0))[1](fcd.xy))
    raise InputError(
        f"The vehicles of {path} are not on these roads. Build from the network that they were recorded on, "
        "or record them with --fcd-output.geo."
    )
