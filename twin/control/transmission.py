"""Sending a feasible action over the true channels."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from twin.control.action import Action
from twin.control.observation import Observation
from twin.radio.coding import choose_rates
from twin.radio.link import via_surface
from twin.radio.matrix import Rows
from twin.radio.slot import Service, applied_coefficients, hear, send_at, share_out
from twin.settings import TwinSettings


class Transmission(NamedTuple):
    """`twin.environment.Step` describes the parts."""

    action: Action
    service: Service
    coefficients: Tensor
    direct: Tensor
    reflected: Tensor


def transmit(truth: Observation, seen: Observation, action: Action, settings: TwinSettings) -> Transmission:
    """Any precoder and rates that the action leaves to the BS are chosen on what was `seen`."""
    users, applied = settings.vehicles.users, applied_coefficients(action.beta, action.phases, settings)
    shares = action.power_w / settings.radio.power_w
    if not settings.needs_matrix:
        if action.precoder is None and action.noise_w is None:
            reflected = via_surface(truth.state.cascaded, applied)
            service = share_out(hear(truth.state, action.beta, reflected, settings), shares, truth.queue, settings)
            return Transmission(action, service, applied, truth.state.direct[:, :users], reflected[..., :users])
        truth, seen = truth.with_feed(settings), seen.with_feed(settings)
    known = Rows(seen.state, action.beta, action.phases, settings)
    rows, precoder = known if truth is seen else replace(known, state=truth.state), known.precode(action.streams)
    (direct, reflected), amplitude = rows.own_amplitudes(precoder), rows.gain(precoder).sqrt()[:, None, None]
    service = share_out(rows.powers(precoder), shares, truth.queue, settings)
    if settings.radio.chooses_rates:
        code_bps, data_bps = action.code_rate_bps, action.data_rate_bps
        if code_bps is None or data_bps is None:
            expected = known.expected(precoder, action.margins_db).rates_bps(shares, settings.radio)
            code_bps, data_bps = choose_rates(*expected, truth.queue, settings)
        action = replace(action, code_rate_bps=code_bps, data_rate_bps=data_bps)
        service = send_at(code_bps, data_bps, service, truth.queue, settings)
    return Transmission(
        action=replace(action, precoder=precoder.matrix * settings.radio.power_w**0.5),
        service=service,
        coefficients=applied * amplitude,
        direct=direct,
        reflected=torch.stack([reflected, reflected], dim=-2) * amplitude,
    )
