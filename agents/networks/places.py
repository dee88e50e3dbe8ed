"""What the links would be like from where the UAV could be in the next slot."""

import math

import torch
from torch import Tensor

from agents.classical.flight_plan import capacity
from startwin_core.tensors import constant, length, stack_features, tensor_record
from twin.channel.fading import panel_normal
from twin.control.flat_state import log_feeder, log_snr
from twin.radio.budget import LinkBudget
from twin.radio.slot import SlotState
from twin.scene import Scene
from twin.settings import TwinSettings

PLACE_FEATURES = 8
_BEARINGS = tuple((math.cos(turn * math.pi / 4), math.sin(turn * math.pi / 4)) for turn in range(8))
PROBES = ((0.0, 0.0), *_BEARINGS)
"""Where the UAV could be in the next slot, as shares of its longest move: staying put, then eight bearings."""
FURTHER = tuple((units * east, units * north) for units in (4, 9) for east, north in _BEARINGS)
"""Further places, by the time of flight to them in units of `episode.planning_s`."""
PATIENCE = 0.92
"""The discount for each unit of the way to a further place."""
PROBE_BLUR = 0.3
LENGTH_SCALE_M = 200.0


@tensor_record
class Probes:
    places: Tensor
    """[batch, probes, cars, PLACE_FEATURES]: each car's mean link from each probe."""
    room: Tensor
    """[batch, probes]: the share of the move to each probe that the airspace allows."""

    def at(self, weights: Tensor) -> Tensor:
        """The probes' features, interpolated: [batch, cars, PLACE_FEATURES]."""
        return (weights[:, None] @ self.places.flatten(-2)).view_as(self.places[:, 0])


def probe_weights(move_m: Tensor, settings: TwinSettings) -> Tensor:
    """How much each probe says about the end of a move: smooth, where blockage itself is not. [batch, probes]."""
    offsets = move_m[:, None] / max(settings.max_move_m, 1e-9) - constant(PROBES, move_m.device)
    return (offsets.square().sum(dim=-1) / (-2 * PROBE_BLUR**2)).softmax(dim=-1)


def look_around(uav_xyz_m: Tensor, car_xyz_m: Tensor, state: SlotState, scene: Scene) -> tuple[Probes, list[Tensor]]:
    """The outlook, and three features of each car's direct link.

    A street corner is a local optimum, so each probe also tells of the best capacity within a few seconds' flight.
    """
    settings, airspace, count = scene.settings, scene.airspace, len(PROBES)
    uav_xyz_m, reach_m = uav_xyz_m[:, None], max(settings.max_move_m, 1e-9)
    probes = airspace.fly(uav_xyz_m, constant(PROBES, scene.device) * reach_m)
    unit_m = reach_m / settings.episode.slot_units
    further = airspace.within_area(uav_xyz_m, constant(FURTHER, scene.device) * unit_m)
    paths = scene.paths(torch.cat([probes, further], dim=1), car_xyz_m)
    gain, blocked, distance = map(paths.by_place, (paths.gain, paths.rays.blocked, paths.rays.distance_m))
    budget = LinkBudget.of(paths, settings)
    normal = panel_normal(settings.surface.yaw_deg, scene.device)
    ahead = paths.by_place((paths.rays.direction @ normal * paths.rays.distance_m / 30).tanh())

    near, far = capacity(budget, state, settings).split_with_sizes([count, len(FURTHER)], dim=1)
    far = far.masked_fill(airspace.crosses_tower(uav_xyz_m, further), 0)
    discounts = (length(probes[:, :, None] - further[:, None]) * (math.log(PATIENCE) / unit_m)).exp()
    prospect = near + (discounts * (far[:, None] - near[..., None])).amax(dim=-1).relu()

    feeder = gain.feeder[:, :count, None]
    places = [
        log_snr(budget.beam_snr[:, :count]),
        log_feeder(feeder),
        blocked.feeder[:, :count, None],
        blocked.air[:, :count],
        distance.feeder[:, :count, None] / LENGTH_SCALE_M,
        distance.air[:, :count] / LENGTH_SCALE_M,
        ahead.feeder[:, :count, None] * ahead.air[:, :count],
        prospect[..., None] / 4,
    ]
    outlook = Probes(stack_features(places) * state.active[:, None, :, None], length(probes - uav_xyz_m) / reach_m)
    return outlook, [log_snr(budget.direct_snr), blocked.direct, distance.direct / LENGTH_SCALE_M]
