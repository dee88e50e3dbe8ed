"""The field's usual optimiser: the precoder by WMMSE and the phases by gradient ascent, in turn.

WMMSE (Shi, Razaviyayn, Luo and He, 2011) maximises a weighted sum of rates. Here the weights follow what each rate is
worth to the scenario, so a user whose queue is emptied gives way.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from agents.optimiser.adam import Ascent, rate_at
from agents.optimiser.objective import Objective
from agents.optimiser.refine import LEAST_SHARE, SHARPENING, refine
from agents.optimiser.refined import Refined
from agents.optimiser.smoothing import smooth_indicator
from startwin_core.tensors import leading, map_tensors, squared_magnitude
from twin.control.action import Action
from twin.control.observation import Observation
from twin.radio.inverse import regularised_inverse
from twin.radio.matrix import Rows
from twin.radio.precoder import Streams, default_loads
from twin.radio.rates import ReceivedPowers
from twin.radio.state import SlotState

WEIGHT_STEPS = 0.7, 0.03
"""The most that a weight's logarithm moves in a round, at first and at last."""
FAINTEST_SHARE = 1e-7
"""WMMSE multiplies each power, so one that reached 0 would stay there."""


def wmmse_step(rows: Rows, received: ReceivedPowers, streams: Streams, weights: Tensor) -> Streams:
    """From the present receivers and their errors to the next precoder, of the same total power.

    That precoder is a regularised inverse, so the step gives its loads and powers. The eavesdroppers' loads stay.
    """
    users, shares = weights.shape[-1], received.shares
    powers = (received.snrs[..., :users, :] * received.lit.unsqueeze(-1)).amax(dim=-3).double() * shares.unsqueeze(-2)
    signal, heard = powers.diagonal(dim1=-2, dim2=-1), powers.sum(dim=-1) + 1
    receiver_gain, error_weights = signal / heard**2, weights * heard / (heard - signal)
    loads = error_weights * receiver_gain
    total = shares.sum(dim=-1, keepdim=True)
    loads = (loads * total / loads.sum(dim=-1, keepdim=True).clamp(min=1e-300)).float()
    kept = default_loads(streams.power_w, rows.settings) if streams.loads is None else streams.loads
    loads = torch.cat([loads, kept[..., users:]], dim=-1)
    served, overheard = rows.of_design(None)
    known = torch.cat([served, overheard[..., : loads.shape[-1] - users, :]], dim=-2)
    lengths = squared_magnitude(regularised_inverse(known, loads)[..., :users]).sum(dim=-2)
    asked = lengths * error_weights**2 * receiver_gain
    shares = (asked / asked.sum(dim=-1, keepdim=True).clamp(min=1e-300)).float() + FAINTEST_SHARE
    shares = shares * rows.state.active_users
    shares = shares * total / shares.sum(dim=-1, keepdim=True).clamp(min=FAINTEST_SHARE)
    return replace(streams, power_w=shares * rows.settings.radio.power_w, loads=loads)


def alternate(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """As `refine`. It keeps each start's best round, and ends with the same enumeration of powers."""
    state, settings, full_w = objective.state, objective.settings, objective.settings.radio.power_w
    power_w = (starts.power_w + LEAST_SHARE * full_w) * state.active_users
    power_w = power_w * starts.power_w.sum(dim=-1, keepdim=True) / power_w.sum(dim=-1, keepdim=True).clamp(min=1e-12)
    streams = replace(starts.streams, power_w=power_w, loads=default_loads(power_w, settings))
    phases = power_w[..., :0] if starts.phases is None else starts.phases.flatten(-2)
    ascent = Ascent.at(torch.cat([starts.beta.logit(1e-3).unsqueeze(-1), phases], dim=-1))
    weights = best = None
    for progress in (step / steps for step in range(steps)):
        with torch.enable_grad():
            point = ascent.point.detach().requires_grad_()
            beta, phases = point[..., 0].sigmoid(), point[..., 1:].unflatten(-1, (2, -1))
            rows = Rows(state, beta, None if starts.phases is None else phases, settings)
            received = rows.expected(map_tensors(Tensor.detach, rows.precode(streams)), streams.margins_db)
            rate, leak = received.rates_bps(received.shares, settings.radio)
        weights = _followed(weights, _marginal_worth(received, objective, progress), progress)
        here = objective.value(received, received.shares), beta, phases, streams.power_w, streams.loads
        best = here if best is None else _better(here, best)
        streams = wmmse_step(rows, received, streams, weights)
        with torch.enable_grad():
            weighted_secrecy = ((rate - leak) * (weights / settings.radio.bandwidth_hz)).sum()
        ascent = ascent.climbed(torch.autograd.grad(weighted_secrecy, point)[0], rate_at(progress, step_size))
    assert best is not None
    _, beta, phases, power_w, loads = map_tensors(Tensor.detach, best)
    loads = loads if settings.radio.has_array else None
    found = replace(starts, beta=beta, phases=None if starts.phases is None else phases, power_w=power_w, loads=loads)
    return refine(found, objective, 0, step_size)


class Alternating(Refined):
    improve = staticmethod(alternate)

    def state_of(self, observation: Observation) -> SlotState:
        return (observation if self.settings.needs_matrix else observation.with_feed(self.settings)).state


def _marginal_worth(received: ReceivedPowers, objective: Objective, progress: float) -> Tensor:
    """The objective's slope in each user's rate: [..., users]."""
    alone, shares = received.by_user(objective.settings.radio), received.shares.clamp(min=FAINTEST_SHARE)
    with torch.enable_grad():
        snrs = alone.snrs.detach().requires_grad_()
        alone = replace(map_tensors(Tensor.detach, alone), snrs=snrs)
        value = objective.value(alone, shares, smooth_indicator(SHARPENING**progress))
        (slope,) = torch.autograd.grad(value.sum(), snrs)
    return (slope * (snrs + 1 / shares[..., None, None, :]))[..., 0, :].sum(dim=-2).clamp(min=1e-9)


def _followed(weights: Tensor | None, worth: Tensor, progress: float) -> Tensor:
    """A queue's worth drops to 0 once it is emptied, so the weights follow it in shrinking steps."""
    if weights is None:
        return worth.amax(dim=-1, keepdim=True).expand_as(worth)
    most = math.exp(WEIGHT_STEPS[0] * (WEIGHT_STEPS[1] / WEIGHT_STEPS[0]) ** progress)
    return worth.clamp(weights / most, weights * most)


def _better(here: tuple, best: tuple) -> tuple:
    """Of two (value, parts...), for each start and episode."""
    gains = here[0] > best[0]
    return map_tensors(lambda new, old: new.where(leading(gains, new), old), here, best)
