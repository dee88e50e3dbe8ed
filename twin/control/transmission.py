"""Sending a feasible action over the true channels."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from twin.control.action import Action
from twin.control.observation import Observation
from twin.radio.link import via_surface
from twin.radio.matrix import Rows
from twin.radio.rates import Received
from twin.radio.slot import applied_coefficients, hear
from twin.settings import TwinSettings


class Transmission(NamedTuple):
    """`twin.environment.Step` describes the parts."""

    action: Action
    reception: Received
    coefficients: Tensor
    direct: Tensor
    reflected: Tensor


def transmit(truth: Observation, seen: Observation, action: Action, settings: TwinSettings) -> Transmission:
    """Any precoder that the action leaves to the BS is designed on what was `seen`."""
    users, applied = settings.vehicles.users, applied_coefficients(action.beta, action.phases, settings)
    if not settings.needs_matrix:
        if action.precoder is None and action.noise_w is None:
            reflected = via_surface(truth.state.cascaded, applied)
            reception = hear(truth.state, action.beta, reflected, settings)
            return Transmission(action, reception, applied, truth.state.direct[:, :users], reflected[..., :users])
        truth, seen = truth.with_feed(settings), seen.with_feed(settings)
    known = Rows(seen.state, action.beta, action.phases, settings)
    rows, precoder = known if truth is seen else replace(known, state=truth.state), known.precode(action.streams)
    direct, reflected = rows.own_amplitudes(precoder)
    return Transmission(
        action=replace(action, precoder=precoder.matrix * settings.radio.power_w**0.5),
        reception=rows.powers(precoder),
        coefficients=applied * rows.gain(precoder).sqrt()[:, None, None],
        direct=direct,
        reflected=torch.stack([reflected, reflected], dim=-2),
    )
