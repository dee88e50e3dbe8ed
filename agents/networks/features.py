"""What the networks see. Every feature belongs to one car, and none depends on a compass direction or a count."""

import torch
from torch import Tensor

from agents.networks.layers import Groups
from agents.networks.places import PLACE_FEATURES, Probes, look_around
from agents.optimiser.objective import goal_shares
from startwin_core.tensors import length, squared_magnitude, stack_features, tensor_record, tensors_in
from twin.control.action import LOGIT_SCALE
from twin.control.beam_action import PathStatistics
from twin.control.flat_state import log_snr
from twin.control.observation import Observation
from twin.radio.budget import SnrRange
from twin.radio.rates import Reception
from twin.radio.slot import SlotState
from twin.scene import Scene
from twin.service.queues import delay_units
from twin.settings import TwinSettings

CAR_FEATURES, STEADY_FEATURES = 15, 9
INPUTS, RESULT_FEATURES = CAR_FEATURES + STEADY_FEATURES + PLACE_FEATURES, 7
AFTER_FEATURES = STEADY_FEATURES + PLACE_FEATURES
LUCK = slice(STEADY_FEATURES - 3, STEADY_FEATURES + 3)
"""The features that no action can change: who is seated, and the direct links."""


@tensor_record
class Features:
    """An observation, digested."""

    state: SlotState
    bearings: PathStatistics
    groups: Groups
    features: Tensor
    """[batch, cars, INPUTS]: what outlasts this slot wherever the UAV goes, this slot's channels, and the place."""
    best_snrs: Tensor
    """[batch, 2, users]: each user's SNR with the whole surface, and about its strongest eavesdropper's."""
    outlook: Probes
    not_done: Tensor
    """[batch]: 0 in the last slot, else 1."""
    given_phases: Tensor | None = None
    """[batch, sides, elements], for the scheme that does not choose them."""


def features_of(observation: Observation, scene: Scene) -> Features:
    settings, state, bearings = scene.settings, observation.state, PathStatistics.of(observation.state.cascaded)
    users, slots_left = settings.vehicles.users, settings.episode.slots - 1 - observation.slot
    groups, active = Groups.of(state.reflect_side, state.active, users), state.active.float()
    is_user = groups.users.squeeze(-1)
    is_eavesdropper, seated = active - is_user, is_user.sum(dim=-1, keepdim=True).clamp(min=1)

    snrs = torch.stack(tensors_in(SnrRange.of(state, bearings.strength, settings)))
    eavesdropper_snrs = (snrs[:2] * is_eavesdropper).amax(dim=-1, keepdim=True)
    (direct_snr, least_snr, beam_snr, best_snr), (eavesdropper_snr, nulled_eavesdropper_snr) = (
        log_snr(snrs),
        log_snr(eavesdropper_snrs),
    )
    overlap = squared_magnitude(bearings.overlap)
    overlap.diagonal(dim1=-2, dim2=-1).zero_()
    same_side = state.reflect_side.unsqueeze(-2) == state.reflect_side.unsqueeze(-1)
    side_users = same_side * is_user.unsqueeze(-2)
    side_overlap, eavesdropper_overlap = overlap * side_users, overlap * is_eavesdropper.unsqueeze(-2)
    delay = torch.constant_pad_nd(delay_units(state.queue, settings), (0, settings.vehicles.eavesdroppers))
    delay = delay.clamp(max=40)
    cars = [
        direct_snr,
        eavesdropper_snr,
        (2 * (direct_snr - eavesdropper_snr)).tanh(),
        side_overlap.amax(dim=-1),
        side_overlap.sum(dim=-1).log1p(),
        (eavesdropper_overlap * same_side if settings.radio.eavesdropper_side == "own" else eavesdropper_overlap)
        .amax(dim=-1)
        .sqrt(),
        beam_snr,
        least_snr,
        (direct_snr - beam_snr).tanh(),
        (4 * (best_snr - nulled_eavesdropper_snr)).tanh(),
        nulled_eavesdropper_snr,
        side_users.sum(dim=-1) / seated,
        observation.blocked.air,
        delay / 10,
        delay.log1p() / 2,
    ]

    car_xyz_m, budget_j, units = (
        observation.next_vehicle_xyz_m,
        settings.slot_energy_limit_j,
        settings.episode.slot_units,
    )
    outlook, next_direct = look_around(observation.uav_xyz_m, car_xyz_m, state, scene)
    steady = [
        *next_direct,
        length(car_xyz_m - observation.vehicle_xyz_m).clamp(max=30 * units) / (10 * units),
        torch.full_like(seated, min(slots_left * units, 30) / 15 - 1),
        (observation.energy_used_j[:, None] / (5 * budget_j / units) - observation.slot * units / 5).tanh(),
        is_user,
        is_eavesdropper,
        (seated / 6).log() / 4,  # Small, since its weights stay random if the number never varies.
    ]
    return Features(
        state=state,
        bearings=bearings,
        groups=groups,
        features=torch.cat([stack_features(steady + cars) * active.unsqueeze(-1), outlook.places[:, 0]], dim=-1),
        best_snrs=torch.stack(
            [snrs[3], eavesdropper_snrs[0].minimum(eavesdropper_snrs[1] + 1).expand_as(active)], dim=1
        )[..., :users],
        outlook=outlook,
        not_done=torch.full_like(observation.last_beta, slots_left > 0),
    )


def result_features(reception: Reception, queue: Tensor, settings: TwinSettings) -> Tensor:
    """Each user's SNR and leak under the chosen beams, and the share of the power that each of its goals would take.

    Returns [batch, cars, RESULT_FEATURES].
    """
    snr, eavesdropper_snr = log_snr(reception.lit_snrs).unbind(dim=-2)
    lead = snr - eavesdropper_snr
    needs = goal_shares(reception, queue, settings).clamp(min=1e-3).log() / LOGIT_SCALE + 1
    features = [snr, eavesdropper_snr, (2 * lead).tanh(), (4 * (lead - lead.amax(dim=-1, keepdim=True))).exp(), *needs]
    return torch.constant_pad_nd(torch.stack(features, dim=-1), (0, 0, 0, settings.vehicles.eavesdroppers))
