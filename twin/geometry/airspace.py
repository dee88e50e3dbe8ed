"""Where the UAV may fly (eqs. 66-67)."""

import math

import numpy as np
import shapely
import torch
from torch import Tensor

from bridge.blockage.rays import Blockage
from startwin_core.errors import InputError
from startwin_core.tensors import constant
from sumo_networks.buildings import Buildings
from sumo_networks.site import Site
from twin.geometry.uav import limit_move
from twin.settings import TwinSettings

DETOURS = tuple((math.radians(degrees),) for degrees in (0, 20, -20, 40, -40, 60, -60, 80, -80))


def blocks(blockage: Blockage, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
    """Whether the buildings block each ray. Shapes: [..., 3] twice, which broadcast -> [...]."""
    start_xyz_m, end_xyz_m = torch.broadcast_tensors(start_xyz_m, end_xyz_m)
    blocked = torch.zeros(start_xyz_m.shape[:-1], dtype=torch.bool, device=start_xyz_m.device)
    blockage.mark_blocked(blocked.view(-1), start_xyz_m.contiguous().view(-1, 3), end_xyz_m.contiguous().view(-1, 3))
    return blocked


class Airspace:
    """The service area at the UAV's altitude, less the buildings that reach it."""

    def __init__(self, site: Site, settings: TwinSettings, device: torch.device) -> None:
        self._size_m, self._max_move_m = site.info.size_m, settings.max_move_m
        self._towers = _no_fly_zones(site, settings, device) if settings.surface.flies else None

    def fly(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """Where a move leads, within the speed limit and the service area.

        A move into a building that reaches the altitude slides along it: it is turned by the least angle that clears
        the building, and shortened by that angle's cosine. Shapes: [..., 3] and [..., 2] -> [..., 3].
        """
        move_m = limit_move(move_m, self._max_move_m)
        if self._towers is None:
            return self.within_area(uav_xyz_m, move_m)
        turn = constant(DETOURS, move_m.device)
        left_m = torch.stack([-move_m[..., 1], move_m[..., 0]], dim=-1)
        detours_m = turn.cos() * (turn.cos() * move_m[..., None, :] + turn.sin() * left_m[..., None, :])
        ends = self.within_area(uav_xyz_m[..., None, :], detours_m)
        free = ~self.crosses_tower(uav_xyz_m[..., None, :], ends)
        first = ends.take_along_dim(free.byte().argmax(dim=-1)[..., None, None], dim=-2)[..., 0, :]
        return torch.where(free.any(dim=-1, keepdim=True), first, uav_xyz_m)

    def crosses_tower(self, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
        """Whether a straight flight comes too close to a building that reaches the altitude."""
        if self._towers is None:
            return torch.zeros_like((end_xyz_m - start_xyz_m)[..., 0], dtype=torch.bool)
        return blocks(self._towers, start_xyz_m, end_xyz_m)

    def within_area(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """The end of a level move, held inside the service area (eq. 67)."""
        highest = constant((self._size_m, self._size_m, math.inf), move_m.device)
        return (uav_xyz_m + torch.constant_pad_nd(move_m, (0, 1))).relu().minimum(highest)


def _no_fly_zones(site: Site, settings: TwinSettings, device: torch.device) -> Blockage | None:
    altitude_m = settings.uav.altitude_m
    towers = site.buildings.at_height(altitude_m)
    if not len(towers):
        return None
    gap_m = shapely.distance(towers.footprints, shapely.Point(site.info.uav_start_xy_m))
    if gap_m.min() == 0:
        raise InputError(
            f"At {altitude_m:g} m the UAV would start inside a building. "
            "Raise uav.altitude_m, or build the site with another --uav-start."
        )
    zones = shapely.buffer(towers.footprints, np.minimum(settings.uav.clearance_m, gap_m / 2), quad_segs=2)
    return Blockage(Buildings(zones, np.zeros(len(towers)), towers.top_m + 1), device)
