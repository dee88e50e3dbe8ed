"""A blockage-aware flight plan for the controllers that do not learn one."""

import math

import torch
from torch import Tensor

from startwin_core.tensors import length, mean_over_active
from twin.control.observation import Observation
from twin.geometry.uav import flight_energy_j
from twin.radio.budget import LinkBudget
from twin.radio.slot import SlotState
from twin.scene import Scene
from twin.service.queues import delay_units
from twin.settings import TwinSettings

BEARINGS, HORIZON, DISCOUNT = 16, 8, 0.8
"""The horizon and the discount are in units of `episode.planning_s`."""
SNR_WEIGHT, QUEUE_WEIGHT, WORTH = 15.0, 0.1, 1.5
SPEEDS = 41


def capacity(budget: LinkBudget, state: SlotState, settings: TwinSettings) -> Tensor:
    """The users' queue-weighted capacity from each place, if they share the surface: [batch, places]."""
    users = settings.vehicles.users
    nats = budget.capacity_nats(1 / users, SNR_WEIGHT)[..., :users]
    urgency = 1 + QUEUE_WEIGHT * delay_units(state.queue, settings).clamp(max=40)
    return mean_over_active(urgency[:, None] * nats, state.active_users[:, None])


class FlightPlan:
    """Weighs flying straight for a few seconds and then staying, against circling at the thriftiest speed."""

    def __init__(self, scene: Scene) -> None:
        self._scene, settings = scene, scene.settings
        bearings = torch.arange(BEARINGS, device=scene.device) * (2 * math.pi / BEARINGS)
        self._headings = torch.stack([bearings.cos(), bearings.sin()], dim=-1)
        self._lengths_m = torch.linspace(0, settings.max_move_m, SPEEDS, device=scene.device)
        self._energies_j = flight_energy_j(self._lengths_m[:, None], settings)
        self._thrifty_m = self._lengths_m[self._energies_j.argmin()]
        leg_units = max(1.0, settings.episode.slot_units)
        self._leg_slots = leg_units / settings.episode.slot_units
        self._legs, self._discount = math.ceil(HORIZON / leg_units), DISCOUNT**leg_units
        reach_m = torch.arange(1, self._legs + 1, device=scene.device) * settings.max_move_m
        reach_m = torch.cat([self._thrifty_m[None], reach_m]) * self._leg_slots
        self._offsets_m = self._headings[:, None] * reach_m[:, None]

    def move_m(self, observation: Observation) -> Tensor:
        settings = self._scene.settings
        worth = self._worth(observation)
        slots_left = settings.episode.slots - 1 - observation.slot
        ahead = torch.arange(3 * self._legs, device=worth.device)
        weights = self._discount**ahead * (ahead < slots_left / self._leg_slots)
        from_then_on = weights.flip(0).cumsum(0).flip(0)[: self._legs]
        on_the_way = (worth[..., 1:] * weights[: self._legs]).cumsum(dim=-1)
        flying = (on_the_way + worth[..., 1:] * (from_then_on - weights[: self._legs])).amax(dim=-1)
        circling = worth[..., 0] * from_then_on[0] + settings.reward.energy * (
            self._energies_j[-1] - self._energies_j.min()
        )
        choice = torch.cat([circling, flying], dim=-1).argmax(dim=-1)

        # No faster than leaves enough of the energy budget to finish at the thriftiest speed.
        spare_j = (
            settings.episode_limits["energy_j"] * 0.999
            - observation.energy_used_j
            - slots_left * self._energies_j.min()
        )
        fastest_m = (self._lengths_m * (self._energies_j <= spare_j[:, None])).amax(dim=-1).maximum(self._thrifty_m)
        return self._headings[choice % BEARINGS] * torch.where(choice < BEARINGS, self._thrifty_m, fastest_m)[:, None]

    def _worth(self, observation: Observation) -> Tensor:
        """The users' queue-weighted capacity from each waypoint, by mean gains: [episodes, bearings, distances]."""
        scene, settings = self._scene, self._scene.settings
        uav_xyz_m, offsets_m = observation.uav_xyz_m[:, None], self._offsets_m.flatten(0, 1)
        places = scene.airspace.within_area(uav_xyz_m, offsets_m)
        paths = scene.paths(places, observation.next_vehicle_xyz_m[:, : settings.vehicles.users])
        worth = WORTH * capacity(LinkBudget.of(paths, settings), observation.state, settings)
        short_m = length(offsets_m) - length(places - uav_xyz_m)
        worth = worth - 1e3 * scene.airspace.crosses_tower(uav_xyz_m, places) - 1e-3 * short_m
        return worth.unflatten(-1, self._offsets_m.shape[:2])
