"""Holding every flight to `uav.end_m`.

A route runs straight from corner to corner of the no-fly zones, and each leg takes whole slots. A move is allowed if
a route from where it leads arrives in time. The last such route is kept, so there is always one to fall back on.
"""

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.errors import InputError
from startwin_core.tensors import constant, map_tensors, tensor_record
from sumo_networks.site import Site, in_area
from twin.geometry.airspace import Airspace
from twin.settings import TwinSettings

LEGS_A_CORNER, CORNERS_TRIED = 256, 32
"""To the nearest corners, in the graph and in each slot. More find shorter routes, and take longer."""
CORNER_GAP_M = 1.0
KEPT_SHARES = 0.75, 0.5, 0.25
"""Of a move that is not allowed, in the blends with the route's own move that are tried."""


@tensor_record
class Course:
    """Each episode's way to the end."""

    corner: Tensor
    slots: Tensor
    """To that corner."""


class Mission:
    def __init__(self, site: Site, settings: TwinSettings, airspace: Airspace, start_xyz_m: Tensor) -> None:
        self._airspace, self._settings, slots = airspace, settings, settings.episode.slots
        self._corners_m = start_xyz_m.new_tensor(_corners_m(site, settings, airspace))
        self._to_go, self._next = self._shortest_routes()
        needed, self._first = self._best_course(start_xyz_m[None], None, torch.inf)
        if needed.isinf():
            raise InputError(
                "No way leads to uav.end_m. Raise uav.max_speed_mps, or uav.altitude_m above the buildings around it."
            )
        if needed > slots:
            raise InputError(
                f"uav.end_m is out of reach: the way there takes {needed.item():.0f} slots, "
                f"and an episode has {slots}. Choose a nearer end, or raise episode.slots or the UAV's speeds."
            )

    def begin(self, episodes: int) -> Course:
        return map_tensors(lambda part: part.expand(episodes), self._first)

    def fly(self, uav_xyz_m: Tensor, move_m: Tensor, slot: int, course: Course) -> tuple[Tensor, Course]:
        """Where a move leads, once it is bent towards the route as far as it must be. [episodes, 3] and the course."""
        slots_left = self._settings.episode.slots - 1 - int(slot)
        wanted_m = self._airspace.fly(uav_xyz_m, move_m)
        needed, onward = self._best_course(wanted_m, course.corner, slots_left)
        if needed.isfinite().all() and slots_left:
            return wanted_m, onward
        safe_m, safe = self._follow(uav_xyz_m, course)
        if not slots_left:
            return self._corners_m[safe.corner], safe
        aims_m = safe_m.lerp(wanted_m, constant(KEPT_SHARES, move_m.device).view(-1, 1, 1))
        blends_m = self._airspace.fly(uav_xyz_m, (aims_m - uav_xyz_m)[..., : move_m.shape[-1]])
        blends_need, blended = self._best_course(blends_m, course.corner, slots_left)
        allowed = torch.cat([needed[None], blends_need, safe.slots[None]]).isfinite()
        first = allowed.byte().argmax(dim=0), torch.arange(len(uav_xyz_m), device=allowed.device)

        def first_allowed(of_wanted: Tensor, of_blends: Tensor, of_safe: Tensor) -> Tensor:
            return torch.cat([of_wanted[None], of_blends, of_safe[None]])[first]

        return map_tensors(first_allowed, (wanted_m, onward), (blends_m, blended), (safe_m, safe))

    def _follow(self, uav_xyz_m: Tensor, course: Course) -> tuple[Tensor, Course]:
        """One slot along the route."""
        arrived = course.slots == 0
        corner = torch.where(arrived, self._next[course.corner], course.corner)
        slots = torch.where(arrived, self._to_go[course.corner] - self._to_go[corner], course.slots).clamp(min=1)
        return uav_xyz_m.lerp(self._corners_m[corner], 1 / slots[:, None]), Course(corner, slots - 1)

    def _whole_slots(self, start_xyz_m: Tensor, end_xyz_m: Tensor) -> Tensor:
        slots = self._airspace.slots_between(start_xyz_m, end_xyz_m)
        return (slots * (1 - 1e-6)).ceil().masked_fill(slots > 1e7, torch.inf)

    def _best_course(self, places_m: Tensor, held: Tensor | None, slots_left: float) -> tuple[Tensor, Course]:
        """The slots of the quickest route from each place, or infinity if it is late: [..., episodes].

        It leads by one of the nearest corners, the end, or the corner that is `held`. Without that, by any.
        """
        places_m = places_m.unsqueeze(-2)
        legs = self._whole_slots(places_m, self._corners_m)
        totals = legs + self._to_go
        totals = totals.masked_fill(totals > slots_left, torch.inf)
        tried = torch.arange(len(self._to_go), device=legs.device).expand_as(legs)
        if held is not None and len(self._to_go) > CORNERS_TRIED:
            order = legs.masked_fill((tried == 0) | (tried == held[:, None]), -1).masked_fill(totals.isinf(), torch.inf)
            tried = order.topk(CORNERS_TRIED, largest=False).indices
        hidden = self._airspace.crosses_tower(places_m, self._corners_m[tried])
        needed, best = totals.gather(-1, tried).masked_fill(hidden, torch.inf).min(dim=-1, keepdim=True)
        corner = tried.gather(-1, best)
        return needed[..., 0], Course(corner[..., 0], legs.gather(-1, corner)[..., 0])

    def _shortest_routes(self) -> tuple[Tensor, Tensor]:
        """For each corner, the slots to the end, and the next corner on the way."""
        from scipy.sparse import csgraph, csr_array  # Slow to load, and most scenarios have no end.
        from scipy.spatial import KDTree

        corners_m, count = self._corners_m, len(self._corners_m)
        points = corners_m.numpy(force=True)
        nearest = KDTree(points).query(points, min(count, LEGS_A_CORNER))[1].reshape(count, -1)
        pairs = np.unique(np.arange(count)[:, None] * count + np.pad(nearest, ((0, 0), (0, 1))))
        first, second = np.divmod(pairs, count)
        slots = self._whole_slots(corners_m[first], corners_m[second]).clamp(min=1)
        free = (~self._airspace.crosses_tower(corners_m[first], corners_m[second]) & slots.isfinite()).numpy(force=True)
        legs = csr_array((slots.numpy(force=True)[free], (first[free], second[free])), (count, count))
        to_go, following = csgraph.dijkstra(legs, directed=False, indices=0, return_predecessors=True)
        return corners_m.new_tensor(to_go), torch.from_numpy(following.clip(min=0)).long().to(corners_m.device)


def _corners_m(site: Site, settings: TwinSettings, airspace: Airspace) -> NDArray:
    """The end first, then the zones' corners, and the highest places above the start and the end: [corners, 3]."""
    assert settings.end_xyz_m is not None
    zones, top_m, corners = airspace.zones, settings.uav.altitudes_m[1], [np.array([settings.end_xyz_m])]
    for height_m in sorted({settings.uav.altitude_m, settings.end_xyz_m[2], top_m}) if len(zones) else ():
        around = shapely.union_all(zones.at_height(height_m).footprints).buffer(CORNER_GAP_M, join_style="mitre")
        xy_m = shapely.get_coordinates(around.simplify(CORNER_GAP_M / 2))
        xy_m = np.unique(np.vstack([xy_m, site.info.uav_start_xy_m, settings.end_xyz_m[:2]]), axis=0)
        corners.append(np.pad(xy_m[in_area(xy_m, site.info.size_m)], ((0, 0), (0, 1)), constant_values=height_m))
    return np.concatenate(corners)
