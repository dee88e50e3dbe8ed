"""A blockage-aware flight plan. The classical controllers fly it, and learners of delivery see its values."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.classical.place_values import CapacityValue, DeliveryValue, PlaceValue
from startwin_core.graphs.graphed import Graphed
from startwin_core.tensors import constant, leading, length
from twin.control.observation import Observation
from twin.geometry.uav import flight_energy_j
from twin.scene import Scene

SPEEDS = 41
STAY_HORIZONS = 3
"""How long the UAV is taken to stay at a waypoint, in multiples of the longest leg."""
_CLIMBS = ((0.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, -1.0))


class Returns(NamedTuple):
    """Discounted values."""

    circling: Tensor
    flying: Tensor
    """[episodes, bearings] twice: of circling, and of the best flight on each bearing."""
    climbing: Tensor | None
    """[episodes, 2], under altitude control: what climbing and descending add to the best of them."""


class FlightPlan:
    """Weighs flying straight for a few seconds and then staying, against circling at the thriftiest speed."""

    def __init__(self, scene: Scene, bearings: int = 16) -> None:
        self._scene, settings, device = scene, scene.settings, scene.device
        self._value: PlaceValue = DeliveryValue() if scene.goal.packet_price else CapacityValue()
        angles = torch.arange(bearings, device=device) * (2 * math.pi / bearings)
        self._headings = torch.stack([angles.cos(), angles.sin()], dim=-1)
        self._lengths_m = torch.linspace(0, settings.max_move_m, SPEEDS, device=device)
        self._energies_j = flight_energy_j(self._lengths_m[:, None], settings)
        self._joule_price = settings.reward.energy / settings.episode.frames
        self.thrifty_m = self._lengths_m[self._energies_j.argmin()]

        # Time goes in steps of one unit, or of one slot if that is longer. The first waypoint is that of circling.
        step_units = max(1.0, settings.episode.slot_units)
        self._step_slots = step_units / settings.episode.slot_units
        steps = sorted({math.ceil(leg / step_units) for leg in self._value.legs})
        self._steps = torch.tensor([1, *steps], device=device)
        self._discounts = (self._value.discount**step_units) ** torch.arange(STAY_HORIZONS * steps[-1], device=device)
        reach_m = torch.cat([self.thrifty_m[None], self._steps[1:] * settings.max_move_m]) * self._step_slots
        self._offsets_m = reach_m[:, None, None] * self._headings
        self._move = Graphed(self._find_move)

    def returns(self, observation: Observation) -> Returns:
        uav_xyz_m = observation.uav_xyz_m[:, None, None]
        reached_m = self._scene.airspace.within_area(uav_xyz_m, self._offsets_m)
        places_m, values = self._worth(reached_m, self._steps, observation)
        values = values - self._value.edge_cost * (length(self._offsets_m) - length(reached_m - uav_xyz_m))
        circling = self._staying(places_m[:, 0], values[:, 0], 0, values, observation.slot)
        flying, stops = self._flights(places_m[:, 1:], values[:, 1:], observation.slot).max(dim=1)
        if not self._scene.settings.controls_altitude:
            return Returns(circling, flying, None)

        # The best level flight once more, as it is, climbing and descending.
        best, bearing = flying.max(dim=-1, keepdim=True)
        legs = torch.arange(len(self._steps) - 1, device=best.device).minimum(stops.gather(-1, bearing))
        track_m = self._offsets_m[1 + legs, bearing] * (best > circling.amax(dim=-1, keepdim=True))[..., None]
        return Returns(circling, flying, self._climbing(track_m, observation))

    def _climbing(self, track_m: Tensor, observation: Observation) -> Tensor:
        """`track_m` is [episodes, legs, 2]."""
        settings, uav_xyz_m, steps = self._scene.settings, observation.uav_xyz_m[:, None, None], self._steps[1:]
        climbs_m = (steps * self._step_slots * settings.max_climb_m)[:, None, None] * constant(_CLIMBS, steps.device)
        reached_m = self._scene.airspace.within_area(uav_xyz_m, pad(track_m, (0, 1)).unsqueeze(2) + climbs_m)
        places_m, values = self._worth(reached_m, steps, observation)
        climbed_m = (places_m - uav_xyz_m)[..., 2].relu()
        if settings.end_xyz_m:
            climbed_m = climbed_m + (settings.end_xyz_m[2] - places_m[..., 2]).relu()
        cost = self._joule_price * settings.uav.climb_j_per_m / self._step_slots * climbed_m
        level, others = (self._flights(places_m, values, observation.slot) - cost).amax(dim=1).split([1, 2], dim=-1)
        return others - level

    def _worth(self, reached_m: Tensor, steps: Tensor, observation: Observation) -> tuple[Tensor, Tensor]:
        """The waypoints that leave any end in reach, and a step's value at each: [episodes, legs, bearings]."""
        airspace, slots = self._scene.airspace, steps * self._step_slots
        places_m = airspace.homeward(reached_m, observation.slot + slots[:, None])
        crossing = airspace.crosses_tower(observation.uav_xyz_m[:, None, None], places_m)
        return places_m, self._value(places_m, slots, observation, self._scene) - 1e3 * crossing

    def _discounts_left(self, slot: int) -> Tensor:
        steps_left = (self._scene.settings.episode.slots - 1 - slot) / self._step_slots
        return self._discounts * (torch.arange(len(self._discounts), device=self._discounts.device) < steps_left)

    def _flights(self, places_m: Tensor, values: Tensor, slot: int) -> Tensor:
        """The return of flying up to each waypoint and staying there."""
        until = self._discounts_left(slot).cumsum(dim=0)[self._steps[1:] - 1, None]
        on_the_way = (values * until.diff(dim=0, prepend=0 * until[:1])).cumsum(dim=1)
        return on_the_way + self._staying(places_m, values, until, values, slot)

    def _staying(self, places_m: Tensor, values: Tensor, until: Tensor | float, others: Tensor, slot: int) -> Tensor:
        """Its part after the discounts that add up to `until`. On the way to an end, half of a place's lead is lost."""
        settings, discounts = self._scene.settings, self._discounts_left(slot)
        staying = values * (discounts.sum() - until)
        if settings.end_xyz_m is None:
            return staying
        way = self._scene.airspace.slots_between(places_m, constant(settings.end_xyz_m, places_m.device))
        leaving = ((settings.episode.slots - slot - way) / self._step_slots).relu()
        stayed = ((1 - self._discounts[1] ** leaving) / (1 - self._discounts[1])).clamp(min=until)
        usual = leading(others.relu().flatten(1).mean(dim=1), values)
        return staying - (values.relu() - usual) / 2 * (discounts.sum() - stayed).relu()

    def move_m(self, observation: Observation) -> Tensor:
        if observation.frame:  # Only a slot's first move counts.
            return observation.uav_xyz_m.new_zeros(len(observation.queue), self._scene.settings.move_size)
        return self._move(observation)

    def _find_move(self, observation: Observation) -> Tensor:
        settings, bearings, least_j = self._scene.settings, len(self._headings), self._energies_j.min()
        circling, flying, climbing = self.returns(observation)
        circling = circling + self._joule_price * (self._energies_j[-1] - least_j)
        choice = torch.cat([circling, flying], dim=-1).argmax(dim=-1)

        # No faster, and no higher, than leaves enough of the energy budget to finish at the thriftiest speed.
        spare_j, climb_m = self._spare_j(observation), circling[:, :0]
        if climbing is not None:
            most_m = ((spare_j - least_j) / settings.uav.climb_j_per_m).clamp(0, settings.max_climb_m)
            sign = constant(_CLIMBS, choice.device)[pad(climbing, (1, 0)).argmax(dim=-1), 2]
            climb_m = (sign * settings.max_climb_m).minimum(most_m)[:, None]
            spare_j = spare_j - settings.uav.climb_j_per_m * climb_m[:, 0].relu()
        fastest_m = (self._lengths_m * (self._energies_j <= spare_j[:, None])).amax(dim=-1).maximum(self.thrifty_m)
        level_m = self._headings[choice % bearings] * torch.where(choice < bearings, self.thrifty_m, fastest_m)[:, None]
        return torch.cat([level_m, climb_m], dim=-1)

    def _spare_j(self, observation: Observation) -> Tensor:
        """For this slot. The way to any end is reckoned at the top speed."""
        settings, least_j, uav_xyz_m = self._scene.settings, self._energies_j.min(), observation.uav_xyz_m
        slots_left = settings.episode.slots - 1 - observation.slot
        spare_j = settings.episode_limits["energy_j"] * 0.999 - observation.energy_used_j - slots_left * least_j
        if settings.end_xyz_m is None:
            return spare_j
        way = self._scene.airspace.slots_between(uav_xyz_m, constant(settings.end_xyz_m, uav_xyz_m.device))
        climb_j = settings.uav.climb_j_per_m * (settings.end_xyz_m[2] - uav_xyz_m[:, 2]).relu()
        return spare_j - (way + 1) * (self._energies_j[-1] - least_j) - climb_j
