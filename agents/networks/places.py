"""What the links would be like from where the UAV could be in the next slot."""

import math

import torch
from torch import Tensor

from agents.classical.flight_plan import FlightPlan
from agents.classical.place_values import capacity
from startwin_core.layout import Layout
from startwin_core.tensors import constant, length, tensor_record
from twin.channel.fading import heading
from twin.control.action import longest_moves_m
from twin.control.flat_state import log_feeder, log_snr
from twin.control.observation import Observation
from twin.radio.budget import LinkBudget
from twin.scene import Scene
from twin.settings import TwinSettings

PLACE_FEATURES = Layout(
    "beam_snr_there",
    "feeder_gain",
    "feeder_blocked",
    "air_blocked_there",
    "feeder_distance",
    "air_distance",
    "same_side",
    "look_ahead",
)
_BEARINGS = tuple((math.cos(turn * math.pi / 4), math.sin(turn * math.pi / 4)) for turn in range(8))
PROBES = ((0.0, 0.0), *_BEARINGS)
"""Where the UAV could be in the next slot, as shares of its longest move: staying put, then eight bearings."""
CLIMBS = ((0.0, 0.0, 1.0), (0.0, 0.0, -1.0))
"""Two more, under altitude control."""
FURTHER_UNITS = 4, 9
FURTHER = tuple((units * east, units * north) for units in FURTHER_UNITS for east, north in _BEARINGS)
"""Further places, by the time of flight to them in units of `episode.planning_s`."""
FLIGHT_DISCOUNT = 0.92
"""For each unit of the way to a further place. Higher leaves a local optimum sooner, but chases cars that move on."""
PROBE_BLUR = 0.3
"""In longest moves. More gives a move a smoother gradient, and tells neighbouring probes apart less."""
LENGTH_SCALE_M = 200.0

MAX_REGRET, RETURN_SCALE = 2.0, 7.0
"""In reward, of a probe's return under the best one's. A larger scale leaves more of the flight to the critics."""


@tensor_record
class Probes:
    places: Tensor
    """[batch, probes, cars, PLACE_FEATURES]: each car's mean link from each probe."""
    room: Tensor
    """[batch, probes]: the share of the move to each probe that the airspace allows."""

    @property
    def here(self) -> Tensor:
        return self.places[:, 0]

    def at(self, weights: Tensor) -> Tensor:
        """The probes' features, interpolated: [batch, cars, PLACE_FEATURES]."""
        return (weights[:, None] @ self.places.flatten(-2)).view_as(self.here)

    def room_for(self, move_m: Tensor, weights: Tensor, settings: TwinSettings) -> Tensor:
        """The share of a move that the airspace allows, which broadcasts against it."""
        if not settings.controls_altitude:
            return (weights * self.room).sum(dim=-1, keepdim=True) / weights[:, 1:].sum(dim=-1, keepdim=True)
        weights, room = weights[:, 1 : len(PROBES)], self.room[:, 1 : len(PROBES)]
        level, up = (weights * room).sum(dim=-1) / weights.sum(dim=-1), self.room[:, len(PROBES)]
        return torch.stack([level, level, up], dim=-1)


def probe_weights(move_m: Tensor, settings: TwinSettings) -> Tensor:
    """How much each probe says about the end of a move: smooth, where blockage itself is not. [batch, probes]."""
    offsets = move_m[:, None, :2] / max(settings.max_move_m, 1e-9) - constant(PROBES, move_m.device)
    weights = (offsets.square().sum(dim=-1) / (-2 * PROBE_BLUR**2)).softmax(dim=-1)
    if not settings.controls_altitude:
        return weights
    vertical = (move_m @ constant(CLIMBS, move_m.device).T / settings.max_climb_m).relu()  # Their changes add.
    return torch.cat([weights[:, :1] - vertical.sum(dim=-1, keepdim=True), weights[:, 1:], vertical], dim=-1)


def _in_3d(level: tuple, units: tuple[int, ...], settings: TwinSettings) -> tuple:
    """Those moves and, under altitude control, straight up and down for these times."""
    if not settings.controls_altitude:
        return level
    return (*((*move, 0.0) for move in level), *((0.0, 0.0, time * up) for time in units for *_, up in CLIMBS))


def look_around(observation: Observation, scene: Scene, plan: FlightPlan | None) -> tuple[Probes, dict[str, Tensor]]:
    """The probes, and the features of each car's direct link in the next slot.

    A street corner is a local optimum, so each probe also tells what lies beyond it: the return of the best flight that
    `plan` finds through it or, without one, the best capacity within a few seconds' flight.
    """
    settings, airspace, state, uav_xyz_m = (
        scene.settings,
        scene.airspace,
        observation.state,
        observation.uav_xyz_m[:, None],
    )
    moves = constant(_in_3d(PROBES, (1,), settings), scene.device)
    ways = constant(_in_3d(FURTHER, FURTHER_UNITS, settings), scene.device)
    count, reach_m, units = len(moves), longest_moves_m(settings, scene.device), settings.episode.slot_units
    reached = airspace.fly(uav_xyz_m, moves * reach_m)
    probes = airspace.homeward(reached, observation.slot + 1)
    further = airspace.within_area(uav_xyz_m, ways * (reach_m / units))
    further = airspace.homeward(further, observation.slot + length(ways) / units)
    paths = scene.paths(probes if plan else torch.cat([probes, further], dim=1), observation.next_vehicle_xyz_m)
    budget = LinkBudget.of(paths, settings)
    gain, blocked, distance = map(paths.by_place, (paths.gain, paths.rays.blocked, paths.rays.distance_m))
    normal = heading(settings.surface.yaw_deg, scene.device)
    ahead = paths.by_place((paths.rays.direction @ normal * paths.rays.distance_m / 30).tanh())

    if plan:
        circling, flying, climbing = plan.returns(observation)
        returns = torch.cat([circling.mean(dim=-1, keepdim=True), flying], dim=-1)
        look_ahead = (returns - returns.amax(dim=-1, keepdim=True)).clamp(min=-MAX_REGRET) / RETURN_SCALE
        if climbing is not None:
            gains = climbing.clamp(-MAX_REGRET, MAX_REGRET) / RETURN_SCALE
            look_ahead = torch.cat([look_ahead, look_ahead[:, :1] + gains], dim=-1)
    else:
        near, far = capacity(budget, state, settings).split_with_sizes([count, len(ways)], dim=1)
        far = far.masked_fill(airspace.crosses_tower(uav_xyz_m, further), 0)
        discounts = (
            airspace.slots_between(probes[:, :, None], further[:, None]) * (math.log(FLIGHT_DISCOUNT) * units)
        ).exp()
        look_ahead = (near + (discounts * (far[:, None] - near[..., None])).amax(dim=-1).relu()) / 4

    places = {
        "beam_snr_there": log_snr(budget.beam_snr[:, :count]),
        "feeder_gain": log_feeder(gain.feeder[:, :count, None]),
        "feeder_blocked": blocked.feeder[:, :count, None],
        "air_blocked_there": blocked.air[:, :count],
        "feeder_distance": distance.feeder[:, :count, None] / LENGTH_SCALE_M,
        "air_distance": distance.air[:, :count] / LENGTH_SCALE_M,
        "same_side": ahead.feeder[:, :count, None] * ahead.air[:, :count],
        "look_ahead": look_ahead[..., None],
    }
    direct = {
        "next_direct_snr": log_snr(budget.direct_snr),
        "next_direct_blocked": blocked.direct,
        "next_direct_distance": distance.direct / LENGTH_SCALE_M,
    }
    room = airspace.slots_between(uav_xyz_m, reached)
    return Probes(PLACE_FEATURES.join(places) * state.active[:, None, :, None], room), direct
