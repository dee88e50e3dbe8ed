"""Where the UAV may fly (eqs. 66-67)."""

import math

import numpy as np
import shapely
import torch
from torch import Tensor

from bridge.blockage.rays import Blockage
from startwin_core.errors import InputError
from startwin_core.tensors import constant, length
from sumo_networks.buildings import Buildings
from sumo_networks.site import Site, in_area
from twin.geometry.uav import limit_move
from twin.settings import TwinSettings

_TURNS = tuple(math.radians(degrees) for degrees in (0, 20, -20, 40, -40, 60, -60, 80, -80))
DETOURS = tuple((turn, 1.0) for turn in _TURNS)
"""In the order in which they are tried: a turn, and the share of the climb that is kept."""
DETOURS_IN_3D = (*((turn, climb) for turn in _TURNS for climb in (1.0, 0.0)), (math.pi / 2, 1.0))
"""A descent onto a roof becomes level flight, and a climb goes on in front of a wall."""


def blocks(blockage: Blockage, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
    """Whether the buildings block each ray. Shapes: [..., 3] twice, which broadcast -> [...]."""
    start_xyz_m, end_xyz_m = torch.broadcast_tensors(start_xyz_m, end_xyz_m)
    blocked = torch.zeros(start_xyz_m.shape[:-1], dtype=torch.bool, device=start_xyz_m.device)
    blockage.mark_blocked(blocked.view(-1), start_xyz_m.contiguous().view(-1, 3), end_xyz_m.contiguous().view(-1, 3))
    return blocked


class Airspace:
    """The service area at the UAV's altitudes, less the buildings that reach them."""

    def __init__(self, site: Site, settings: TwinSettings, device: torch.device) -> None:
        self._settings, size_m = settings, site.info.size_m
        low_m, high_m = settings.uav.altitudes_m if settings.controls_altitude else (0.0, math.inf)
        self._bounds_m = (0.0, 0.0, low_m), (size_m, size_m, high_m)
        self.zones = _no_fly_zones(site, settings) if settings.surface.flies else Buildings.of([])
        self._towers = Blockage(self.zones, device) if len(self.zones) else None

    def fly(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """Where a move leads, within the speed limits, the service area and the altitudes.

        A move into a building slides along it: it is turned by the least angle that clears the building, and
        shortened by that angle's cosine. Shapes: [..., 3] and [..., 2 or 3] -> [..., 3].
        """
        move_m = limit_move(move_m, self._settings.max_move_m, self._settings.max_climb_m)
        if self._towers is None:
            return self.within_area(uav_xyz_m, move_m)
        turn, climb = constant(DETOURS if move_m.shape[-1] == 2 else DETOURS_IN_3D, move_m.device).split(1, dim=-1)
        ahead_m, up_m = move_m[..., None, :2], move_m[..., None, 2:]
        left_m = torch.stack([-ahead_m[..., 1], ahead_m[..., 0]], dim=-1)
        detours_m = torch.cat([turn.cos() * (turn.cos() * ahead_m + turn.sin() * left_m), climb * up_m], dim=-1)
        ends = self.within_area(uav_xyz_m[..., None, :], detours_m)
        free = ~self.crosses_tower(uav_xyz_m[..., None, :], ends)
        first = ends.take_along_dim(free.byte().argmax(dim=-1)[..., None, None], dim=-2)[..., 0, :]
        return torch.where(free.any(dim=-1, keepdim=True), first, uav_xyz_m)

    def crosses_tower(self, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
        """Whether a straight flight comes too close to a building."""
        if self._towers is None:
            return torch.zeros_like((end_xyz_m - start_xyz_m)[..., 0], dtype=torch.bool)
        return blocks(self._towers, start_xyz_m, end_xyz_m)

    def within_area(self, uav_xyz_m: Tensor, move_m: Tensor) -> Tensor:
        """The end of a move, held inside the service area (eq. 67) and the altitudes."""
        lowest, highest = (constant(bound, move_m.device) for bound in self._bounds_m)
        return (uav_xyz_m + torch.constant_pad_nd(move_m, (0, 3 - move_m.shape[-1]))).clamp(lowest, highest)

    def slots_between(self, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
        """In a straight line at the top speeds, not rounded."""
        way_m, settings = end_xyz_m - start_xyz_m, self._settings
        level = length(way_m[..., :2]) / max(settings.max_move_m, 1e-9)
        return level.maximum(way_m[..., 2].abs() / max(settings.max_climb_m, 1e-9))

    def homeward(self, places_m: Tensor, slots_flown: Tensor | float) -> Tensor:
        """For planners: drawn towards any end until it is in reach, buildings aside. `slots_flown` broadcasts."""
        if (end := self._settings.end_xyz_m) is None:
            return places_m
        end_m, slots_left = constant(end, places_m.device), self._settings.episode.slots - slots_flown
        share = torch.div(slots_left, self.slots_between(places_m, end_m).clamp(min=1e-6))
        return end_m.lerp(places_m, share.clamp(0, 1).unsqueeze(-1))

    def straight_move_m(self, uav_xyz_m: Tensor, slot: int) -> Tensor:
        """That of a flight to the end at one speed or, without an end, of hovering."""
        settings, size = self._settings, self._settings.move_size
        if settings.end_xyz_m is None:
            return uav_xyz_m.new_zeros(len(uav_xyz_m), size)
        return (constant(settings.end_xyz_m, uav_xyz_m.device) - uav_xyz_m)[:, :size] / (settings.episode.slots - slot)


def _no_fly_zones(site: Site, settings: TwinSettings) -> Buildings:
    """The buildings and their clearance, which is less where the start or the end lies within it."""
    uav, buildings = settings.uav, site.buildings
    (low_m, high_m), over_roof_m = uav.altitudes_m, uav.clearance_m if settings.controls_altitude else 0
    towers = buildings[(buildings.base_m <= high_m) & (low_m <= buildings.top_m + over_roof_m)]
    aside_m = np.full(len(towers), uav.clearance_m)
    above_m = aside_m.copy() if settings.controls_altitude else np.ones(len(towers))
    places = {"start": (*site.info.uav_start_xy_m, uav.altitude_m), "end": settings.end_xyz_m}
    remedies = {"start": "build the site with another --uav-start", "end": "give another uav.end_m"}
    for name, (x_m, y_m, z_m) in ((name, place) for name, place in places.items() if place):
        gap_m, height_m = shapely.distance(towers.footprints, shapely.Point(x_m, y_m)), z_m - towers.top_m
        if not in_area(np.array([x_m, y_m]), site.info.size_m):
            raise InputError(f"uav.end_m must lie in the service area, from 0 to {site.info.size_m:g} m each way.")
        if ((gap_m == 0) & (height_m <= 0)).any():
            raise InputError(
                f"At {z_m:g} m the UAV would {name} inside a building. Raise uav.altitude_m, or {remedies[name]}."
            )
        aside_m = np.where(height_m <= 0, np.minimum(aside_m, gap_m / 2), aside_m)
        above_m = np.where((height_m > 0) & (gap_m <= aside_m), np.minimum(above_m, height_m / 2), above_m)
    zones = shapely.buffer(towers.footprints, aside_m, quad_segs=2)
    return Buildings(zones, np.zeros(len(towers)), towers.top_m + above_m)
