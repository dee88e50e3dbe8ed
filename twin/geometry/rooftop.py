"""Where a surface on a building goes, if the user does not say."""

from collections.abc import Callable

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.errors import InputError
from sumo_networks.site import Site, in_area
from twin.channel.fading import Paths
from twin.radio.budget import LinkBudget
from twin.settings import TwinSettings

ABOVE_ROOF_M, ROAD_SPACING_M = 2.0, 10.0
MAX_CORNERS, MAX_ROAD_POINTS = 2048, 256


def best_roof_corner(
    site: Site, settings: TwinSettings, paths_from: Callable[[Tensor, Tensor], Paths], device: torch.device
) -> Tensor:
    """The one from which a beam gives the roads the most capacity."""
    corners_m, prism = shapely.get_coordinates(site.buildings.footprints, return_index=True)
    corners_m = np.column_stack([corners_m, site.buildings.top_m[prism] + ABOVE_ROOF_M])
    roads_m = shapely.get_coordinates(shapely.segmentize(site.lanes[shapely.length(site.lanes) > 0], ROAD_SPACING_M))
    roads_m = np.column_stack([roads_m, np.full(len(roads_m), settings.vehicles.height_m)])

    def thinned(xyz_m: NDArray, most: int) -> Tensor:
        xyz_m = xyz_m[in_area(xyz_m[:, :2], site.info.size_m)]
        return torch.tensor(xyz_m[None, :: len(xyz_m) // most + 1], dtype=torch.float32, device=device)

    if not (corners := thinned(corners_m, MAX_CORNERS)).numel():
        raise InputError(f"{site.info.name} has no building in its service area. Give surface.place_m.")
    paths = paths_from(corners, thinned(roads_m, MAX_ROAD_POINTS))
    capacity = LinkBudget.of(paths, settings).capacity_nats().mean(dim=-1)
    return corners[0, capacity[0].argmax()]
