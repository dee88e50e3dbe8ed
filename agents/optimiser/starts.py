"""Further starts for an optimiser, which lead to other local optima than a controller's own action."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from agents.optimiser.objective import Objective
from startwin_core.tensors import constant
from twin.control.action import Action
from twin.control.beam_action import WEIGHT_RANGE, PathStatistics, beam_phases
from twin.radio.budget import SnrRange
from twin.radio.precoder import EAVESDROPPER_LOAD, default_loads
from twin.radio.rates import Reception
from twin.radio.slot import equal_streams
from twin.radio.state import SlotState
from twin.settings import TwinSettings

IDLE_LOAD = 1e-12
SINR_HEADROOM = 10.0
"""Over the SINR that the mean load needs, for bursts and for users that get only a part of the surface."""
NULLING = -0.3
"""The beam action's strength of the nulls. Deeper ones cost the beams more."""


def further_starts(action: Action, objective: Objective, count: int) -> Action:
    """Beams and power for the one most promising user, for the best two, and so on up to all: [count, batch, ...]."""
    state, settings, users = objective.state, objective.settings, objective.settings.vehicles.users
    statistics, active = PathStatistics.of(state.cascaded), state.active_users
    snrs = SnrRange.of(state, statistics.strength, settings)
    overheard = torch.constant_pad_nd(snrs.nulled[:, users:], (0, 1)).amax(dim=-1, keepdim=True)
    best = Reception(torch.stack(torch.broadcast_tensors(snrs.aligned[:, :users], overheard), dim=-2).unsqueeze(-3))

    # What a user gains from all the power, from a fair part of it, and how much of the surface it would take.
    sizes = constant(tuple(round(users ** (index / max(count - 1, 1))) for index in range(count)), active.device)[
        :, None, None
    ]
    gains = objective.user_values(best, 1 / sizes**2, apart=True) - objective.user_values(best, 0.0 * sizes, apart=True)
    merits = (gains + 1e-4 * snrs.aligned[:, :users].log1p()).masked_fill(~active, -torch.inf)
    chosen = (merits.argsort(dim=-1, descending=True).argsort(dim=-1) < sizes) & active
    # The least total power gives each a part of the surface's power, and of the BS's, that falls with its amplitude.
    parts = chosen * (snrs.aligned[:, :users] + 1e-3).rsqrt() * (1e-3 + (gains > 1e-3))
    parts = parts / parts.sum(dim=-1, keepdim=True).clamp(min=1e-9)
    beta = (parts * state.reflect_side[:, :users]).sum(dim=-1).clamp(0.02, 0.98)
    weights = ((parts / parts.amax(dim=-1, keepdim=True).clamp(min=1e-9) + 1e-9).log() / (2 * WEIGHT_RANGE) + 1).clamp(
        min=-1
    )
    outputs = torch.constant_pad_nd(weights, (0, settings.vehicles.eavesdroppers), NULLING)
    phases = None if action.phases is None else beam_phases(state, statistics, beta, outputs, settings)
    starts = Action(action.move_m, beta, phases, parts * action.power_w.sum(dim=-1, keepdim=True))
    if action.margins_db is not None:
        starts = replace(starts, margins_db=action.margins_db.expand(count, -1, -1, -1))
    if action.noise_w is None:
        return starts
    return replace(
        starts, loads=first_loads(snrs, state, settings).expand(count, -1, -1), noise_w=action.noise_w.expand(count, -1)
    )


def first_loads(snrs: SnrRange, state: SlotState, settings: TwinSettings) -> Tensor:
    """Loads to start from: [batch, cars].

    By duality, the best load of a user times its SNR is about the SINR that it needs. For small packets that is far
    below 1, so nulls on the other users would mostly waste antennas. Chosen rates have a use for any SINR.
    """
    if settings.radio.chooses_rates:
        return default_loads(equal_streams(state, settings).power_w, settings) + IDLE_LOAD
    users, service = settings.vehicles.users, settings.service
    load_bps = service.arrival_rate * service.packet_bits / settings.frame_s
    sinr = math.expm1(min(math.log(2) * load_bps / settings.radio.bandwidth_hz, 20)) * SINR_HEADROOM
    loads = 1 / (users + snrs.aligned[:, :users] / sinr)
    return torch.constant_pad_nd(loads, (0, settings.vehicles.eavesdroppers), EAVESDROPPER_LOAD)
