"""What stands still in an episode: the BS, the buildings, the airspace and the laws."""

import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.blockage.rays import Blockage
from startwin_core.errors import InputError
from startwin_core.tensors import length
from sumo_networks.buildings import Buildings
from sumo_networks.site import Site, in_area
from twin.channel.fading import Paths, heading
from twin.channel.propagation import (
    AIR,
    DIRECT,
    FEEDER,
    ChannelLaw,
    Propagation,
    Rays,
    SiteLaw,
    element_gain,
    gain_of,
    paper_law,
)
from twin.channel.walls import through_walls
from twin.geometry.airspace import Airspace, blocks
from twin.geometry.mission import Mission
from twin.geometry.rooftop import best_roof_corner
from twin.geometry.uav import in_body_frame
from twin.options import LAWS
from twin.service.goal import Goal
from twin.service.reward import Reward, paper_reward
from twin.settings import TwinSettings


class Scene:
    """A site under one scenario. Controllers may use it as their map."""

    def __init__(
        self,
        site: Site,
        settings: TwinSettings,
        device: torch.device | str = "cpu",
        channel_law: ChannelLaw | None = None,
        reward: Reward | None = None,
    ) -> None:
        self.site, self.settings, self.device = site, settings, torch.device(device)
        self.reward = reward or paper_reward
        self.goal = Goal(settings, self.reward, self.device)
        self._buildings = Blockage(site.buildings, self.device) if settings.channel.blockage == "buildings" else None
        law = channel_law or LAWS[settings.channel.law]
        self.has_shadowing = settings.channel.shadowing and law is not paper_law
        self._law = law.stand_in if isinstance(law, SiteLaw) else law
        if self._buildings and settings.channel.wall_loss:
            self._law = through_walls(self._law, self._buildings)
        self.airspace = Airspace(site, settings, self.device)
        self._bs_xyz_m = torch.tensor([*site.info.bs_xy_m, settings.radio.bs_height_m], device=device)
        if self._indoors(self.bs_xyz_m):
            raise InputError(
                f"At {settings.radio.bs_height_m:g} m the BS's antenna is inside a building. "
                "Raise radio.bs_height_m above the roof, or build the site with another --bs."
            )
        self._uav_start_xyz_m = self._surface_start()
        self.mission = Mission(site, settings, self.airspace, self._uav_start_xyz_m) if settings.end_xyz_m else None
        self.law_checksums: list[str] = []
        """Of the site's files that the law reads."""
        if isinstance(law, SiteLaw):
            self._law, self.law_checksums = law.on(site, settings, self._uav_start_xyz_m)

    @property
    def bs_xyz_m(self) -> Tensor:
        return self._bs_xyz_m.clone()

    @property
    def uav_start_xyz_m(self) -> Tensor:
        return self._uav_start_xyz_m.clone()

    def copy(self) -> "Scene":
        """One that shares no public array or attribute with this one."""
        scene, site = copy.copy(self), self.site
        buildings = Buildings(**{name: values.copy() for name, values in vars(site.buildings).items()})
        scene.site, scene.airspace = (
            replace(site, buildings=buildings, lanes=site.lanes.copy()),
            copy.copy(self.airspace),
        )
        scene.airspace.zones = self.airspace.zones[np.arange(len(self.airspace.zones))]
        scene.law_checksums, scene.mission = self.law_checksums.copy(), copy.copy(self.mission)
        return scene

    def no_faster_than(self, speed_mps: float) -> "Scene":
        """This scene, with the UAV's top speed lowered to `speed_mps` if it is higher."""
        if speed_mps >= self.settings.uav.max_speed_mps:
            return self
        scene = self._changed({"uav": {"max_speed_mps": speed_mps}})
        scene.airspace = Airspace(self.site, scene.settings, self.device)
        return scene

    def with_frames(self, most: int) -> "Scene":
        """This scene, with a smaller sample of each slot if it plays more frames."""
        if (settings := self.settings).episode.frames <= most:
            return self
        changes = {
            "episode": {"frames": most},
            "radio": {"frame_ms": 1e3 * settings.frame_s},
            "reward": {"energy": settings.reward.energy * most / settings.episode.frames},
        }
        return self._changed(changes)

    def with_elements(self, most: int) -> "Scene":
        """For a controller that takes the surface away. Only its pilots would tell it the size."""
        settings = self.settings
        is_same = settings.surface.elements <= most or settings.radio.pilots
        return self if is_same else self._changed({"surface": {"elements": most}})

    def _changed(self, changes: dict[str, Any]) -> "Scene":
        scene, settings = copy.copy(self), self.settings
        groups = {group: getattr(settings, group).model_copy(update=each) for group, each in changes.items()}
        scene.settings = settings.model_copy(update=groups)
        return scene

    def paths(self, surface_xyz_m: Tensor, car_xyz_m: Tensor) -> Paths:
        """Every link, for each of some places of the surface. Shapes: [episodes, places, 3] and [episodes, cars, 3]."""
        settings, cars = self.settings, car_xyz_m.shape[1]
        kind, starts, ends = _layout(surface_xyz_m.shape[1], cars, self.device)
        nodes = torch.cat([car_xyz_m, self._bs_xyz_m.expand(len(car_xyz_m), 1, 3), surface_xyz_m], dim=1)
        start, end = nodes.index_select(1, starts), nodes.index_select(1, ends)
        offset_m = end - start
        distance_m = length(offset_m).clamp(min=1)
        blocked = blocks(self._buildings, start, end) if self._buildings else (kind == DIRECT).expand_as(distance_m)
        rays = Rays(kind.clone(), start, end, distance_m, offset_m / distance_m.unsqueeze(-1), blocked)
        propagation = self._law(rays, settings)
        return Paths(cars, rays, propagation, self._gain(propagation, rays.direction, kind))

    def tilted(self, paths: Paths, attitude: Tensor) -> Paths:
        """The same links, once the panel has this roll, pitch and yaw: [episodes, 3], in radians."""
        direction = in_body_frame(paths.rays.direction, attitude)
        return replace(paths, gain=self._gain(paths.propagation, direction, paths.rays.kind), tilted=direction)

    def _gain(self, propagation: Propagation, at_panel: Tensor, kind: Tensor) -> Tensor:
        gain, surface = gain_of(propagation.loss_db), self.settings.surface
        if surface.element == "isotropic":
            return gain
        return gain * element_gain(at_panel @ heading(surface.yaw_deg, self.device)).masked_fill(kind == DIRECT, 1)

    def _indoors(self, xyz_m: Tensor) -> bool:
        return self._buildings is not None and bool(blocks(self._buildings, xyz_m, xyz_m))

    def _surface_start(self) -> Tensor:
        surface, info = self.settings.surface, self.site.info
        if surface.flies:
            return self.bs_xyz_m.new_tensor([*info.uav_start_xy_m, self.settings.uav.altitude_m])
        if surface.place_m is None:
            return best_roof_corner(self.site, self.settings, self.paths, self.device)
        place_m = self.bs_xyz_m.new_tensor(surface.place_m)
        if self._indoors(place_m) or not in_area(np.array(surface.place_m[:2]), info.size_m):
            raise InputError("surface.place_m is inside a building, or outside the service area.")
        return place_m


@cache
def _layout(places: int, cars: int, device: torch.device) -> tuple[Tensor, ...]:
    """Each link's kind and its two ends, as indices into the cars, the BS and the places."""
    car, bs, place = torch.arange(cars), torch.tensor(cars), cars + 1 + torch.arange(places)
    groups = [(DIRECT, bs, car), (FEEDER, place, bs), (AIR, place[:, None], car)]
    rows = [torch.stack(torch.broadcast_tensors(torch.tensor(kind), *ends)).flatten(1) for kind, *ends in groups]
    return torch.cat(rows, dim=1).to(device).unbind()
