"""What being at a place is worth for one slot, in reward, judged by the twin's link budgets."""

import math
from typing import Protocol

import torch
from torch import Tensor

from startwin_core.tensors import mean_over_active
from twin.control.observation import Observation
from twin.radio.budget import LinkBudget
from twin.radio.state import SlotState
from twin.scene import Scene
from twin.service.queues import delay_units
from twin.settings import TwinSettings

SNR_BOOST = 15.0
"""On mean SNRs, in the capacity of a place. More makes weak users count as much as strong ones."""
QUEUE_WEIGHT = 0.1
"""For each unit of a user's delay. More chases the longest queues."""
CAPACITY_REWARD = 1.5
"""For a nat of that capacity, against the energy of flying."""
SHARING_LOSS = 0.4
"""For each user, the factor by which sharing one antenna raises the SNR needed. More gives up on weak users."""
SECRECY_MARGIN = 2.0
"""The lead over the eavesdroppers at which a user gets half its packets through."""
NULL_AMPLITUDE = 0.7
"""The share of a beam's amplitude that can be spent on a null."""
EDGE_M = 5.0


class PlaceValue(Protocol):
    legs: tuple[int, ...]
    """The times of flight to the waypoints, in units of `episode.planning_s`."""
    discount: float
    """For each such unit. Higher flies further for a gain that is less sure."""
    edge_cost: float
    """For each metre by which the area's edge cuts a leg short. It breaks ties."""

    def __call__(self, places_m: Tensor, slots_ahead: Tensor, observation: Observation, scene: Scene) -> Tensor:
        """Shapes: [episodes, legs, bearings, 3] and [legs] -> [episodes, legs, bearings]."""
        ...


def capacity(budget: LinkBudget, state: SlotState, settings: TwinSettings) -> Tensor:
    """The users' queue-weighted capacity from each place, if they share the surface: [batch, places]."""
    users = settings.vehicles.users
    nats = budget.capacity_nats(1 / users, SNR_BOOST)[..., :users]
    urgency = 1 + QUEUE_WEIGHT * delay_units(state.queue, settings).clamp(max=40)
    return mean_over_active(urgency[:, None] * nats, state.active_users[:, None])


class CapacityValue:
    """For a reward of rates and delays: the users' capacity where they will be in the next slot."""

    legs: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)
    discount, edge_cost = 0.8, 1e-3

    def __call__(self, places_m: Tensor, slots_ahead: Tensor, observation: Observation, scene: Scene) -> Tensor:
        settings = scene.settings
        paths = scene.paths(places_m.flatten(1, 2), observation.next_vehicle_xyz_m[:, : settings.vehicles.users])
        value = CAPACITY_REWARD * capacity(LinkBudget.of(paths, settings), observation.state, settings)
        return value.view(places_m.shape[:-1])


class DeliveryValue:
    """For a reward of packets: the users who could beat both the noise and the eavesdroppers when the UAV is there."""

    legs: tuple[int, ...] = (1, 2, 3, 4, 6, 8, 11)
    discount, edge_cost = 0.88, 5e-5

    def __call__(self, places_m: Tensor, slots_ahead: Tensor, observation: Observation, scene: Scene) -> Tensor:
        settings, users, service = scene.settings, scene.settings.vehicles.users, scene.settings.service
        cars_m = _driven_on(observation, slots_ahead, scene.site.info.size_m)
        paths = scene.paths(places_m.flatten(0, 1), cars_m.flatten(0, 1))
        listening = observation.active & (torch.arange(paths.cars, device=scene.device) >= users)
        budget = LinkBudget.of(paths, settings).with_nulls(
            paths, listening.repeat_interleave(len(slots_ahead), 0), settings
        )
        served, nulled = (
            snr.unflatten(0, places_m.shape[:2]) for snr in (budget.snr(), budget.nulled_snr(NULL_AMPLITUDE))
        )
        active = observation.active[:, None, None]
        overheard = torch.constant_pad_nd((nulled * active)[..., users:], (0, 1)).amax(dim=-1, keepdim=True)
        load_nats = (
            service.arrival_rate * service.packet_bits / settings.frame_s / settings.radio.bandwidth_hz * math.log(2)
        )
        needed = SHARING_LOSS / settings.radio.bs_antennas**0.5 * users * load_nats + SECRECY_MARGIN * overheard
        delivered = mean_over_active(served[..., :users] / (served[..., :users] + needed), active[..., :users])
        value = scene.goal.packet_price * service.arrival_rate * delivered
        return (
            value + CapacityValue()(places_m, slots_ahead, observation, scene) if scene.goal.wants_capacity else value
        )


def _driven_on(observation: Observation, slots_ahead: Tensor, size_m: float) -> Tensor:
    """Where the cars will be if they go straight on, as far as the area's edge: [episodes, legs, cars, 3]."""
    xyz_m = observation.vehicle_xyz_m
    move_m = observation.next_vehicle_xyz_m - xyz_m
    to_edge = (torch.where(move_m > 0, size_m - EDGE_M, EDGE_M) - xyz_m).abs() / move_m.abs().clamp(min=1e-6)
    slots = torch.minimum(slots_ahead[:, None], to_edge[..., :2].amin(dim=-1).clamp(min=1).unsqueeze(1))
    return torch.addcmul(xyz_m.unsqueeze(1), move_m.unsqueeze(1), slots.unsqueeze(-1))
