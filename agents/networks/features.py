"""What the networks see. Every feature belongs to one car, and none depends on a compass direction or a count."""

import torch
from torch import Tensor

from agents.classical.flight_plan import FlightPlan
from agents.networks.layers import Groups
from agents.networks.places import PLACE_FEATURES, Probes, look_around
from agents.optimiser.objective import goal_shares
from agents.optimiser.starts import first_loads
from startwin_core.layout import Layout
from startwin_core.tensors import filled, length, squared_magnitude, tensor_record, tensors_in
from twin.control.action import LOGIT_SCALE
from twin.control.beam_action import PathStatistics
from twin.control.flat_state import log_snr
from twin.control.observation import Observation
from twin.radio.budget import SnrRange
from twin.radio.link import audible_sides
from twin.radio.rates import Received, Reception
from twin.radio.state import SlotState
from twin.scene import Scene
from twin.service.goal import Goal
from twin.service.queues import delay_units, oldest_thirds
from twin.settings import TwinSettings

LASTING_FEATURES = Layout(
    *("next_direct_snr", "next_direct_blocked", "next_direct_distance", "speed", "time_left", "energy_ahead"),
    *("is_user", "is_eavesdropper", "seated_users"),
)
"""Those that outlast this slot, wherever the UAV goes."""
SLOT_FEATURES = Layout(
    *("direct_snr", "eavesdropper_snr", "direct_lead", "most_overlap", "total_overlap", "eavesdropper_overlap"),
    *("beam_snr", "nulled_snr", "direct_over_beam", "best_lead", "nulled_eavesdropper_snr", "side_users"),
    *("air_blocked", "delay", "log_delay"),
)
CAR_FEATURES = LASTING_FEATURES + SLOT_FEATURES
INPUTS = CAR_FEATURES + PLACE_FEATURES
DEADLINE_FEATURES = Layout("expiring", "waiting", "queue", "has_packets", "power_needed", "direct_suffices")
DELIVERY_INPUTS = INPUTS + DEADLINE_FEATURES
RESULT_FEATURES = Layout("snr", "eavesdropper_snr", "lead", "has_best_lead", "to_serve", "to_empty", "to_secure")
MAX_DELAY_UNITS = 40


@tensor_record
class Features:
    """An observation, as the networks and the beam action take it."""

    state: SlotState
    statistics: PathStatistics
    groups: Groups
    inputs: Tensor
    """[batch, cars, INPUTS]."""
    best_snrs: Tensor
    """[batch, 2, users]: each user's SNR with the whole surface, and about its strongest eavesdropper's."""
    probes: Probes
    not_done: Tensor
    """[batch]: 0 in the last slot, else 1."""
    goal: Goal
    given_phases: Tensor | None = None
    """[batch, sides, elements], for the scheme that does not choose them."""
    loads: Tensor | None = None
    """[batch, cars], under an array: those to start from."""
    given_move_m: Tensor | None = None
    """[batch, 2 or 3], for the scheme that flies straight to the end."""


def features_of(
    observation: Observation, scene: Scene, plan: FlightPlan | None = None, before: Features | None = None
) -> Features:
    """With a `plan`, those for secure delivery. The places are kept from `before`, an earlier frame of the slot."""
    settings, state, users = scene.settings, observation.state, scene.settings.vehicles.users
    statistics, groups = PathStatistics.of(state.cascaded), Groups.of(state.reflect_side, state.active, users)
    active, is_user = state.active.float(), groups.users.squeeze(-1)
    is_eavesdropper, seated_users = active - is_user, is_user.sum(dim=-1, keepdim=True).clamp(min=1)

    # What phases can do for each car, and against the strongest eavesdropper.
    snrs = SnrRange.of(state, statistics.strength, settings)
    overheard = (torch.stack([snrs.direct, snrs.nulled]) * is_eavesdropper).amax(dim=-1, keepdim=True)
    log_snrs = SnrRange(*log_snr(torch.stack(tensors_in(snrs))))
    direct_snr = log_snrs.direct
    if settings.radio.has_array:  # For an eavesdropper, what the array has to null it with.
        direct_snr = direct_snr.lerp(log_snr(state.array_gain * settings.radio.power_over_noise), is_eavesdropper)
    eavesdropper_snr, nulled_eavesdropper_snr = log_snr(overheard)

    # How alike each car's paths are to those of the users on its side, and of the eavesdroppers who hear that side.
    overlap = squared_magnitude(statistics.overlap)
    overlap.diagonal(dim1=-2, dim2=-1).zero_()
    side_users = (state.reflect_side.unsqueeze(-2) == state.reflect_side.unsqueeze(-1)) * is_user.unsqueeze(-2)
    side_overlap = overlap * side_users
    listening = groups.sides @ (audible_sides(state.reflect_side, settings.radio) * is_eavesdropper.unsqueeze(-2))

    delay = torch.constant_pad_nd(delay_units(state.queue, settings), (0, settings.vehicles.eavesdroppers))
    delay, units = delay.clamp(max=MAX_DELAY_UNITS), settings.episode.slot_units
    slots_left = settings.episode.slots - 1 - observation.slot
    slots_of_energy = observation.energy_used_j[:, None] / settings.slot_energy_limit_j
    next_xyz_m = observation.next_vehicle_xyz_m
    if before is None:
        probes, of_cars = look_around(observation, scene, plan)
    else:
        probes, of_cars = before.probes, CAR_FEATURES.split(before.inputs[..., : CAR_FEATURES.size])
    of_cars |= {
        "speed": length(next_xyz_m - observation.vehicle_xyz_m).clamp(max=30 * units) / (10 * units),
        "time_left": filled(seated_users, slots_left * units / 15 - 1).clamp(max=1),
        "energy_ahead": (
            (slots_of_energy - observation.slot - observation.frame / settings.episode.frames) * (units / 5)
        ).tanh(),
        "is_user": is_user,
        "is_eavesdropper": is_eavesdropper,
        "seated_users": (seated_users / 6).log() / 4,  # Small, since its weights stay random if it never varies.
        "direct_snr": direct_snr,
        "eavesdropper_snr": eavesdropper_snr,
        "direct_lead": (2 * (log_snrs.direct - eavesdropper_snr)).tanh(),
        "most_overlap": side_overlap.amax(dim=-1),
        "total_overlap": side_overlap.sum(dim=-1).log1p(),
        "eavesdropper_overlap": (overlap * listening).amax(dim=-1).sqrt(),
        "beam_snr": log_snrs.beam,
        "nulled_snr": log_snrs.nulled,
        "direct_over_beam": (log_snrs.direct - log_snrs.beam).tanh(),
        "best_lead": (4 * (log_snrs.aligned - nulled_eavesdropper_snr)).tanh(),
        "nulled_eavesdropper_snr": nulled_eavesdropper_snr,
        "side_users": side_users.sum(dim=-1) / seated_users,
        "air_blocked": observation.blocked.air,
        "delay": delay / 10,
        "log_delay": delay.log1p() / 2,
    }
    likely_overheard = overheard[0].minimum(overheard[1] + 1)  # A null is seldom deeper than the noise.
    best_snrs = torch.stack([snrs.aligned, likely_overheard.expand_as(active)], dim=1)[..., :users]
    inputs = [CAR_FEATURES.join(of_cars) * active.unsqueeze(-1), probes.here]
    if plan:
        inputs.append(_deadline_features(state, best_snrs, snrs, overheard[0], settings))
    return Features(
        state=state,
        statistics=statistics,
        groups=groups,
        inputs=torch.cat(inputs, dim=-1),
        best_snrs=best_snrs,
        probes=probes,
        not_done=filled(observation.last_beta, slots_left > 0),
        goal=scene.goal,
        loads=first_loads(snrs, state, settings) if settings.radio.has_array else None,
    )


def _deadline_features(
    state: SlotState, best_snrs: Tensor, snrs: SnrRange, overheard: Tensor, settings: TwinSettings
) -> Tensor:
    """Each queue by urgency, in units of load, and the power that it would take to send: [batch, cars, ...]."""
    users, a_unit = settings.vehicles.users, settings.service.arrival_rate / settings.queue_units
    expiring, waiting = (
        torch.zeros_like(state.queue).expand(2, -1, -1)
        if state.queue_by_age is None
        else oldest_thirds(state.queue_by_age)
    )
    direct_snrs = torch.stack([snrs.direct[:, :users], overheard.expand_as(state.queue)], dim=1)
    reception = Reception(torch.stack([best_snrs, direct_snrs]).unsqueeze(-3))
    _, (with_surface, without), _ = (
        goal_shares(reception, state.queue, settings).clamp(min=1e-3).log() / LOGIT_SCALE + 1
    )
    of_users = {
        "expiring": (expiring / a_unit).clamp(max=4),
        "waiting": (waiting / a_unit).clamp(max=6) / 2,
        "queue": (state.queue / a_unit).clamp(max=8) / 2,
        "has_packets": (state.queue > 0).float(),
        "power_needed": with_surface,
        "direct_suffices": -without,
    }
    inputs = DEADLINE_FEATURES.join(of_users) * state.active_users.unsqueeze(-1)
    return torch.constant_pad_nd(inputs, (0, 0, 0, settings.vehicles.eavesdroppers))


def result_features(received: Received, queue: Tensor, settings: TwinSettings) -> Tensor:
    """Each user's SNR and leak under the chosen beams, and the share of the power that each of its goals would take.

    Returns [batch, cars, RESULT_FEATURES].
    """
    reception = received.by_user(settings.radio)
    snr, eavesdropper_snr = log_snr(reception.lit_snrs).unbind(dim=-2)
    lead = snr - eavesdropper_snr
    to_serve, to_empty, to_secure = goal_shares(reception, queue, settings).clamp(min=1e-3).log() / LOGIT_SCALE + 1
    of_users = {
        "snr": snr,
        "eavesdropper_snr": eavesdropper_snr,
        "lead": (2 * lead).tanh(),
        "has_best_lead": (4 * (lead - lead.amax(dim=-1, keepdim=True))).exp(),
        "to_serve": to_serve,
        "to_empty": to_empty,
        "to_secure": to_secure,
    }
    return torch.constant_pad_nd(RESULT_FEATURES.join(of_users), (0, 0, 0, settings.vehicles.eavesdroppers))
