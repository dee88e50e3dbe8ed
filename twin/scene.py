"""What stands still in an episode: the BS, the buildings and the airspace."""

import math

import numpy as np
import shapely
import torch
from torch import Tensor

from bridge.blockage import Blockage
from sumo_networks.buildings import Buildings
from sumo_networks.errors import InputError
from sumo_networks.site import Site
from twin.channel import Links
from twin.settings import TwinSettings
from twin.uav import limit_move

DETOURS_DEG = (0, 20, -20, 40, -40, 60, -60, 80, -80)


class Scene:
    """A site under one scenario's heights. Controllers may use it as their map."""

    def __init__(self, site: Site, settings: TwinSettings, device: torch.device | str = "cpu") -> None:
        self.site, self.settings, self.device = site, settings, torch.device(device)
        self.bs_xyz_m = torch.tensor([*site.info.bs_xy_m, settings.radio.bs_height_m], device=device)
        self.uav_start_xyz_m = torch.tensor([*site.info.uav_start_xy_m, settings.uav.altitude_m], device=device)
        self._buildings = Blockage(site.buildings) if settings.channel.blockage == "buildings" else None
        if self._buildings is not None and _blocks(self._buildings, self.bs_xyz_m, self.bs_xyz_m):
            raise InputError(
                f"At {settings.radio.bs_height_m:g} m the BS's antenna is inside a building. "
                "Raise radio.bs_height_m above the roof, or build the site with another --bs."
            )
        self._towers = _no_fly_zones(site, settings)

    def blocked(self, uav_xyz_m: Tensor, car_xyz_m: Tensor) -> Links:
        """Which links are blocked. Shapes: [..., 3] and [..., cars, 3], which broadcast."""
        uav_xyz_m = uav_xyz_m[..., None, :]
        if self._buildings is None:
            air = torch.zeros_like(uav_xyz_m[..., 0] + car_xyz_m[..., 0], dtype=torch.bool)
            return Links(direct=torch.ones_like(car_xyz_m[..., 0], dtype=torch.bool), feeder=air[..., 0], air=air)
        return Links(
            direct=_blocks(self._buildings, self.bs_xyz_m, car_xyz_m),
            feeder=_blocks(self._buildings, self.bs_xyz_m, uav_xyz_m[..., 0, :]),
            air=_blocks(self._buildings, uav_xyz_m, car_xyz_m),
        )

    def fly(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """Where a move leads, within the speed limit and the service area (eqs. 66-67).

        A move into a building that reaches the altitude slides along it: it is turned by the least angle that clears
        the building, and shortened by that angle's cosine. Shapes: [..., 3] and [..., 2] -> [..., 3].
        """
        move_m = limit_move(move_m, self.settings.max_move_m)
        if self._towers is None:
            return self.within_area(uav_xyz_m, move_m)
        turn = move_m.new_tensor([math.radians(angle) for angle in DETOURS_DEG])[:, None]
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
        return _blocks(self._towers, start_xyz_m, end_xyz_m)

    def within_area(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """The end of a move, held inside the service area (eq. 67)."""
        xy_m = (uav_xyz_m[..., :2] + move_m).clamp(0, self.site.info.size_m)
        return torch.nn.functional.pad(xy_m, (0, 1), value=self.settings.uav.altitude_m)


def _blocks(blockage: Blockage, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
    blocked = blockage.blocks(start_xyz_m.numpy(force=True), end_xyz_m.numpy(force=True))
    return torch.from_numpy(blocked).to(start_xyz_m.device)


def _no_fly_zones(site: Site, settings: TwinSettings) -> Blockage | None:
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
    return Blockage(Buildings(zones, np.zeros(len(towers)), towers.top_m + 1))
