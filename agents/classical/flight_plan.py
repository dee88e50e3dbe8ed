"""A blockage-aware flight plan. The classical controllers fly it, and learners of delivery see its values."""

import math

import torch
from torch import Tensor

from agents.classical.place_values import CapacityValue, DeliveryValue, PlaceValue
from startwin_core.tensors import length
from twin.control.observation import Observation
from twin.geometry.uav import flight_energy_j
from twin.scene import Scene

SPEEDS = 41
STAY_HORIZONS = 3
"""How long the UAV is taken to stay at a waypoint, in multiples of the longest leg."""


class FlightPlan:
    """Weighs flying straight for a few seconds and then staying, against circling at the thriftiest speed."""

    def __init__(self, scene: Scene, bearings: int = 16) -> None:
        self._scene, settings, device = scene, scene.settings, scene.device
        self._value: PlaceValue = DeliveryValue() if scene.goal.packet_price else CapacityValue()
        angles = torch.arange(bearings, device=device) * (2 * math.pi / bearings)
        self._headings = torch.stack([angles.cos(), angles.sin()], dim=-1)
        self._lengths_m = torch.linspace(0, settings.max_move_m, SPEEDS, device=device)
        self._energies_j = flight_energy_j(self._lengths_m[:, None], settings)
        self.thrifty_m = self._lengths_m[self._energies_j.argmin()]

        # Time goes in steps of one unit, or of one slot if that is longer. The first waypoint is that of circling.
        step_units = max(1.0, settings.episode.slot_units)
        self._step_slots = step_units / settings.episode.slot_units
        steps = sorted({math.ceil(leg / step_units) for leg in self._value.legs})
        self._steps = torch.tensor([1, *steps], device=device)
        self._discounts = (self._value.discount**step_units) ** torch.arange(STAY_HORIZONS * steps[-1], device=device)
        reach_m = torch.cat([self.thrifty_m[None], self._steps[1:] * settings.max_move_m]) * self._step_slots
        self._offsets_m = reach_m[:, None, None] * self._headings

    def returns(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """The discounted values of circling and of the best flight, on each bearing: [episodes, bearings] twice."""
        scene, discounts = self._scene, self._discounts
        uav_xyz_m = observation.uav_xyz_m[:, None, None]
        places_m = scene.airspace.within_area(uav_xyz_m, self._offsets_m)
        values = self._value(places_m, self._steps * self._step_slots, observation, scene)
        short_m = length(self._offsets_m) - length(places_m - uav_xyz_m)
        values = values - 1e3 * scene.airspace.crosses_tower(uav_xyz_m, places_m) - self._value.edge_cost * short_m

        steps_left = math.ceil((scene.settings.episode.slots - 1 - observation.slot) / self._step_slots)
        discounts = discounts * (torch.arange(len(discounts), device=discounts.device) < steps_left)
        until = discounts.cumsum(dim=0)[self._steps[1:] - 1, None]
        on_the_way = (values[:, 1:] * until.diff(dim=0, prepend=0 * until[:1])).cumsum(dim=1)
        flying = (on_the_way + values[:, 1:] * (discounts.sum() - until)).amax(dim=1)
        return values[:, 0] * discounts.sum(), flying

    def move_m(self, observation: Observation) -> Tensor:
        if observation.frame:  # Only a slot's first move counts.
            return torch.zeros_like(observation.uav_xyz_m[:, :2])
        settings, bearings, least_j = self._scene.settings, len(self._headings), self._energies_j.min()
        circling, flying = self.returns(observation)
        circling = circling + settings.reward.energy / settings.episode.frames * (self._energies_j[-1] - least_j)
        choice = torch.cat([circling, flying], dim=-1).argmax(dim=-1)

        # No faster than leaves enough of the energy budget to finish at the thriftiest speed.
        slots_left = settings.episode.slots - 1 - observation.slot
        spare_j = settings.episode_limits["energy_j"] * 0.999 - observation.energy_used_j - slots_left * least_j
        fastest_m = (self._lengths_m * (self._energies_j <= spare_j[:, None])).amax(dim=-1).maximum(self.thrifty_m)
        return self._headings[choice % bearings] * torch.where(choice < bearings, self.thrifty_m, fastest_m)[:, None]
