"""What the networks see. Every feature belongs to one car, and none depends on a compass direction or a count."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from agents.flight_plan import capacity
from agents.networks import Groups
from twin.action import LOGIT_SCALE
from twin.channel import mean_gains
from twin.environment import Observation
from twin.flat_state import log_snr, path_strength
from twin.link import share_needed, squared_magnitude
from twin.queues import delay_slots
from twin.scene import Scene
from twin.settings import TwinSettings
from twin.slot import SlotState

CAR_FEATURES, STEADY_FEATURES, PLACE_FEATURES = 15, 8, 8
INPUTS, RESULT_FEATURES = CAR_FEATURES + STEADY_FEATURES + PLACE_FEATURES, 7
AFTER_FEATURES = STEADY_FEATURES + PLACE_FEATURES + 2
LUCK = [0, 1, 2, 3, 5, STEADY_FEATURES, STEADY_FEATURES + 1, STEADY_FEATURES + 2]
"""The features that no action can change: who is seated, and the direct links."""
_BEARINGS = torch.arange(8) * math.pi / 4
PROBES = torch.cat([torch.zeros(1, 2), torch.stack([_BEARINGS.cos(), _BEARINGS.sin()], dim=-1)])
"""Where the UAV could be in the next slot, as shares of its longest move: staying put, then eight bearings."""
PROBE_BLUR = 0.3
HORIZONS, PATIENCE = (3, 6), 0.8
"""How many slots away the further places lie, and the discount for each slot of the way there."""
LENGTH_SCALE_M = 200.0


@dataclass(frozen=True)
class Situation:
    """An observation, digested."""

    state: SlotState
    strength: Tensor
    """[batch, cars]: the RMS amplitude of the car's paths through the surface."""
    groups: Groups
    features: Tensor
    """[batch, cars, INPUTS]: what outlasts this slot wherever the UAV goes, this slot's channels, and the place."""
    places: Tensor
    """[batch, probes, cars, PLACE_FEATURES]: each car's mean link from each probe."""
    room: Tensor
    """[batch, probes]: the share of the move to each probe that the airspace allows."""
    goes_on: Tensor
    """[batch]: 0 in the last slot, else 1."""
    given_phases: Tensor | None = None
    """[batch, sides, elements], for the scheme that does not choose them."""


def queue_features(queue: Tensor, settings: TwinSettings) -> list[Tensor]:
    """Two scales of each user's delay, 0 for the eavesdroppers: [..., cars] each."""
    delay = torch.nn.functional.pad(delay_slots(queue, settings.service), (0, settings.vehicles.eavesdroppers))
    return [delay.clamp(max=40) / 10, delay.clamp(max=40).log1p() / 2]


def digest(observation: Observation, scene: Scene) -> Situation:
    settings, state = scene.settings, observation.state
    users, elements, slots = settings.vehicles.users, settings.surface.elements, settings.episode.slots
    active = state.active.float()
    is_user = active * (torch.arange(active.shape[-1], device=active.device) < users)
    is_spy = active - is_user

    strength = path_strength(state.cascaded)
    direct, beam = squared_magnitude(state.direct).sqrt(), strength * elements
    direct_snr, beam_snr, best_snr, least_snr = log_snr(
        torch.stack([direct, beam, direct + beam, (direct - beam).clamp(min=0)]).square(), settings
    )
    spy_snr, stubborn_spy_snr = ((torch.stack([direct_snr, least_snr]) + 2) * is_spy).amax(dim=-1, keepdim=True) - 2
    reflect = state.reflect_side.float()
    reflect_users = (is_user * reflect).sum(dim=-1, keepdim=True)
    seated = is_user.sum(dim=-1, keepdim=True)
    side_users = torch.where(state.reflect_side, reflect_users, seated - reflect_users)
    paths = state.cascaded / strength.clamp(min=1e-18)[..., None]
    overlap = squared_magnitude(paths @ paths.mT.conj()) / elements**2
    overlap.diagonal(dim1=-2, dim2=-1).zero_()
    same_side = state.reflect_side[:, None] == state.reflect_side[..., None]
    side_overlap = overlap * same_side * is_user[:, None]
    spy_overlap = overlap * is_spy[:, None] * (same_side | (settings.radio.eavesdropper_side == "user"))
    cars = [
        direct_snr,
        spy_snr,
        (2 * (direct_snr - spy_snr)).tanh(),
        side_overlap.amax(dim=-1),
        side_overlap.sum(dim=-1).log1p(),
        spy_overlap.amax(dim=-1).sqrt(),
        beam_snr,
        least_snr,
        (direct_snr - beam_snr).tanh(),
        (4 * (best_snr - stubborn_spy_snr)).tanh(),
        stubborn_spy_snr,
        side_users / seated.clamp(min=1),
        observation.blocked.air.float(),
        *queue_features(state.queue, settings),
    ]

    uav_xyz_m, car_xyz_m = observation.uav_xyz_m[:, None], observation.vehicle_xyz_m[:, None]
    probe_xyz_m = scene.fly(uav_xyz_m, PROBES.to(active.device) * settings.max_move_m)
    blocked = scene.blocked(probe_xyz_m, car_xyz_m)
    gain = mean_gains(scene.bs_xyz_m, probe_xyz_m, car_xyz_m, blocked, settings)
    to_bs, to_car = scene.bs_xyz_m - probe_xyz_m[..., None, :], car_xyz_m - probe_xyz_m[..., None, :]
    places = [
        log_snr(gain.feeder[..., None] * gain.air * elements**2, settings),
        (gain.feeder[..., None].log10() + 8) / 2,
        blocked.feeder[..., None].float(),
        blocked.air.float(),
        to_bs[..., :2].norm(dim=-1) / LENGTH_SCALE_M,
        to_car[..., :2].norm(dim=-1) / LENGTH_SCALE_M,
        (to_bs[..., 0] / 30).tanh() * (to_car[..., 0] / 30).tanh(),
        _prospect(observation, probe_xyz_m, capacity(gain, state, settings), scene)[..., None],
    ]

    budget_j = settings.slot_energy_limit_j
    steady = [
        is_user,
        is_spy,
        log_snr(gain.direct[:, 0], settings),
        observation.blocked.direct.float(),
        (observation.vehicle_xyz_m - scene.bs_xyz_m).norm(dim=-1) / LENGTH_SCALE_M,
        seated.clamp(min=1).log() - math.log(6),
        active.new_tensor(min(slots - 1 - observation.slot, 30) / 15 - 1),
        ((observation.energy_used_j[:, None] - observation.slot * budget_j) / (5 * budget_j)).tanh(),
    ]
    seen_from = _stack(places) * active[:, None, :, None]
    return Situation(
        state=state,
        strength=strength,
        groups=Groups.of(state.reflect_side, state.active, users),
        features=torch.cat([_stack(steady + cars) * active[..., None], seen_from[:, 0]], dim=-1),
        places=seen_from,
        room=(probe_xyz_m - uav_xyz_m).norm(dim=-1) / max(settings.max_move_m, 1e-9),
        goes_on=torch.full_like(active[:, 0], observation.slot < slots - 1),
    )


def _prospect(observation: Observation, probe_xyz_m: Tensor, at_probes: Tensor, scene: Scene) -> Tensor:
    """The best discounted capacity within a few slots' flight of each probe: [batch, probes].

    A street corner is a local optimum, so the probes alone would never lead away from it.
    """
    settings, users = scene.settings, scene.settings.vehicles.users
    uav_xyz_m, car_xyz_m = observation.uav_xyz_m[:, None], observation.vehicle_xyz_m[:, None, :users]
    moves_m = torch.cat([PROBES[1:] * (slots * settings.max_move_m) for slots in HORIZONS]).to(scene.device)
    far_xyz_m = scene.within_area(uav_xyz_m, moves_m)
    gain = mean_gains(scene.bs_xyz_m, far_xyz_m, car_xyz_m, scene.blocked(far_xyz_m, car_xyz_m), settings)
    far = capacity(gain, observation.state, settings) * ~scene.crosses_tower(uav_xyz_m, far_xyz_m)
    slots_away = (probe_xyz_m[:, :, None] - far_xyz_m[:, None]).norm(dim=-1) / max(settings.max_move_m, 1e-9)
    gains = (PATIENCE**slots_away * (far[:, None] - at_probes[..., None])).amax(dim=-1).clamp(min=0)
    return (at_probes + gains) / 4


def _stack(features: list[Tensor]) -> Tensor:
    return torch.stack(torch.broadcast_tensors(*features), dim=-1)


def probe_weights(move_m: Tensor, settings: TwinSettings) -> Tensor:
    """How much each probe says about the end of a move: smooth, where blockage itself is not. [batch, probes]."""
    offsets = move_m[:, None] / max(settings.max_move_m, 1e-9) - PROBES.to(move_m.device)
    return (offsets.square().sum(dim=-1) / (-2 * PROBE_BLUR**2)).softmax(dim=-1)


def place_features(situation: Situation, weights: Tensor) -> Tensor:
    """The probes' features, interpolated: [batch, cars, PLACE_FEATURES]."""
    return (weights[:, None] @ situation.places.flatten(-2)).view_as(situation.places[:, 0])


def after_features(situation: Situation, weights: Tensor, backlog: Tensor, settings: TwinSettings) -> Tensor:
    """What an action leaves for the future: [batch, cars, AFTER_FEATURES]."""
    steady, queue = situation.features[..., :STEADY_FEATURES], torch.stack(queue_features(backlog, settings), dim=-1)
    return torch.cat([steady, place_features(situation, weights), queue], dim=-1)


def result_features(gain: Tensor, spy_gain: Tensor, queue: Tensor, settings: TwinSettings) -> Tensor:
    """Each user's SNR and leak under the chosen beams, and the share of the power that each of its goals would take.

    Shapes: [batch, users] three times -> [batch, cars, RESULT_FEATURES].
    """
    snr, spy_snr = log_snr(torch.stack([gain, spy_gain]), settings)
    lead = snr - spy_snr
    needs = goal_shares(gain, spy_gain, queue, settings).clamp(min=1e-3).log() / LOGIT_SCALE + 1
    features = [snr, spy_snr, (2 * lead).tanh(), (4 * (lead - lead.amax(dim=-1, keepdim=True))).exp(), *needs]
    return torch.nn.functional.pad(torch.stack(features, dim=-1), (0, 0, 0, settings.vehicles.eavesdroppers))


def goal_shares(gain: Tensor, spy_gain: Tensor, queue: Tensor, settings: TwinSettings) -> Tensor:
    """The share of the power at which each user is served, empties its queue, and is secure: [3, ..., users]."""
    service, nobody = settings.service, torch.zeros_like(gain)
    drain_bps = nobody + queue * (service.packet_bits / settings.episode.slot_s)
    goals_bps = torch.stack([nobody + service.min_rate_mbps * 1e6, drain_bps, nobody + service.min_secrecy_mbps * 1e6])
    return share_needed(goals_bps, gain, torch.stack([nobody, nobody, spy_gain]), settings.radio)
