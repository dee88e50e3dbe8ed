"""Checking any controller's action, and holding it to the hardware's limits."""

import cmath
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from startwin_core.errors import InputError
from startwin_core.tensors import squared_magnitude
from twin.control.action import Action
from twin.settings import TwinSettings

MAX_LOAD, MAX_NOISE_COLUMNS, MAX_MARGIN_DB = 1e6, 512, 100.0


def checked(action: Action, active_users: Tensor, settings: TwinSettings, with_gradients: bool = False) -> Action:
    """Any controller's action as single-precision tensors, or an error that says what is wrong with it."""
    if not isinstance(action, Action):
        raise InputError(f"A controller must return a startwin.Action, not {type(action).__name__}.")
    (episodes, users), antennas = active_users.shape, settings.radio.bs_antennas
    shapes = {
        "move_m": (episodes, settings.move_size),
        "beta": (episodes,),
        "phases": (episodes, 2, settings.surface.elements),
        "power_w": (episodes, users),
        "precoder": (episodes, antennas, users),
        "loads": (episodes, settings.vehicles.seats),
        "noise_w": (episodes,),
        "code_rate_bps": (episodes, users),
        "data_rate_bps": (episodes, users),
        "margins_db": (episodes, 2, users),
    }
    chosen = [part is not None for part in (action.code_rate_bps, action.data_rate_bps, action.margins_db)]
    if any(chosen) and not settings.radio.chooses_rates:
        raise InputError('A controller\'s code_rate_bps, data_rate_bps and margins_db need radio.rates = "chosen".')
    if chosen[0] != chosen[1]:
        raise InputError("A controller must give both code_rate_bps and data_rate_bps, or neither.")
    needed = ("move_m", "beta", "power_w" if action.precoder is None else "precoder")
    parts: dict[str, Any] = dict.fromkeys(shapes)
    for name, value in vars(action).items():
        if value is None and name not in needed:
            continue
        kind = torch.complex64 if name == "precoder" else torch.float32
        part = torch.as_tensor(() if value is None else value, dtype=kind, device=active_users.device)
        parts[name] = part = part.detach() if part.requires_grad and not with_gradients else part
        if name == "move_m" and part.shape == (episodes, 2) and settings.controls_altitude:
            parts[name] = part = torch.constant_pad_nd(part, (0, 1))
        if name == "precoder" and part.dim() == 3 and 0 < part.shape[-1] - users <= MAX_NOISE_COLUMNS:
            shapes[name] = (episodes, antennas, part.shape[-1])
        if part.shape != shapes[name]:
            more = f", or up to {MAX_NOISE_COLUMNS} further columns of noise" * (name == "precoder")
            more += "; a climb needs uav.min_altitude_m or .max_altitude_m" * (
                name == "move_m" and part.shape[1:] == (3,)
            )
            raise InputError(
                f"The controller's {name} must have the shape {shapes[name]}{more}, not {tuple(part.shape)}."
            )
        if not cmath.isfinite(part.sum().item()):
            raise InputError(f"The controller's {name} must be finite.")
    if parts["precoder"] is not None:
        return of_precoder(Action(**parts), parts["precoder"], users)
    return Action(**parts)


def of_precoder(action: Action, precoder: Tensor, users: int) -> Action:
    """With this precoder, and the powers that it has."""
    powers_w = squared_magnitude(precoder).sum(dim=-2)
    noise_w = powers_w[..., users:].sum(dim=-1) if precoder.shape[-1] > users else None
    return replace(action, power_w=powers_w[..., :users], precoder=precoder, loads=None, noise_w=noise_w)


def make_feasible(action: Action, active_users: Tensor, settings: TwinSettings) -> Action:
    """Hold any controller to eqs. 6 and 23, and give no power to an empty seat."""
    loads, noise_w = (None if part is None else part.relu() for part in (action.loads, action.noise_w))
    power_w, users = action.power_w.relu() * active_users, active_users.shape[-1]
    total_w = power_w.sum(dim=-1, keepdim=True)
    excess = ((total_w if noise_w is None else total_w + noise_w.unsqueeze(-1)) / settings.radio.power_w).clamp(min=1)
    loads = None if loads is None else loads.clamp(max=MAX_LOAD)
    noise_w = None if noise_w is None else noise_w / excess.squeeze(-1)
    feasible = Action(action.move_m, action.beta.clamp(0, 1), action.phases, power_w / excess, None, loads, noise_w)
    if action.margins_db is not None:
        feasible = replace(feasible, margins_db=action.margins_db.clamp(-MAX_MARGIN_DB, MAX_MARGIN_DB))
    if action.code_rate_bps is not None and action.data_rate_bps is not None:
        code_bps = action.code_rate_bps.relu() * active_users
        feasible = replace(
            feasible, code_rate_bps=code_bps, data_rate_bps=action.data_rate_bps.relu().minimum(code_bps)
        )
    if action.precoder is None:
        return feasible
    kept = torch.constant_pad_nd(active_users, (0, action.precoder.shape[-1] - users), True)
    return of_precoder(feasible, action.precoder * (kept * excess.rsqrt()).unsqueeze(-2), users)
