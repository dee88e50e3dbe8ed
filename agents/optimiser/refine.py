"""Improving any controller's phases, beta and powers by gradient steps on the slot model."""

import math
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from agents.optimiser.adam import Ascent, rate_at
from agents.optimiser.objective import Objective
from agents.optimiser.smoothing import smooth_indicator
from startwin_core.graphs.graphed import Graphed
from startwin_core.layout import Layout
from startwin_core.tensors import map_tensors, tensor_record
from twin.control.action import POWER_RANGE_DB, Action
from twin.control.beam_action import joined, picked
from twin.control.feasibility import MAX_LOAD
from twin.radio.precoder import default_loads
from twin.radio.slot import receive
from twin.settings import TwinSettings

SHARPENING = 6.0
"""The smoothed indicators' sharpness grows from 1 to this."""
LEAST_SHARE = 2e-3
LEAST_LOAD, MOST_LOAD, LOAD_PACE = 1e-6, 1e3, 2.0
"""Loads start within these, where they have a gradient, and their logarithms move this much faster than phases."""


def refine(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Climb from each start, and take the best of all starts and ends, with their own powers or enumerated ones.

    All of `starts` but the move has a first axis of alternatives.
    """
    state, settings, full_w = objective.state, objective.settings, objective.settings.radio.power_w
    if settings.radio.has_array:
        starts = with_loads_and_noise(starts, settings)
    options = joined(starts, _climb(starts, objective, steps, step_size)) if steps else starts
    reception, own = receive(state, options.beta, options.phases, settings, options.streams), options.power_w / full_w
    if settings.radio.power_control or state.links is not None:
        level = own.sum(dim=-1, keepdim=True)
        shares = torch.stack([own, level * objective.best_shares(reception.at_level(level))])
    else:
        shares = torch.stack([own, objective.best_shares(reception)])
    if settings.surface.is_active:  # Its gain follows the powers.
        both = map_tensors(lambda part: part.expand(2, *part.shape), options)
        reception = receive(state, both.beta, both.phases, settings, replace(both.streams, power_w=full_w * shares))
    values, which = objective.value(reception, shares).max(dim=0)
    power_w = full_w * torch.where(which[..., None] > 0, shares[1], shares[0])
    return picked(replace(options, power_w=power_w), values.argmax(dim=0))


def with_loads_and_noise(action: Action, settings: TwinSettings) -> Action:
    """As it would be played, with nothing left to the defaults."""
    loads = default_loads(action.power_w, settings) if action.loads is None else action.loads
    return replace(action, loads=loads, noise_w=0 * action.total_w if action.noise_w is None else action.noise_w)


@tensor_record
class _Variables:
    """How the numbers of a point make an action."""

    layout: Layout
    starts: Action
    noise_share: Tensor | None
    """Where it is not among them."""

    def action(self, point: Tensor, settings: TwinSettings) -> Action:
        """With shares of P_max for powers."""
        parts, starts = self.layout.split(point), self.starts
        shares = parts["logits"].softmax(dim=-1)
        noise_share = parts["noise"].sigmoid() if "noise" in parts else self.noise_share
        if settings.radio.power_control:
            shares = shares * parts["level"].exp()
        return Action(
            move_m=starts.move_m,
            beta=parts["beta"].sigmoid(),
            phases=None if starts.phases is None else parts["phases"].unflatten(-1, (2, -1)),
            power_w=shares if noise_share is None else shares * (1 - noise_share),
            loads=(LOAD_PACE * parts["loads"]).exp().clamp(max=MAX_LOAD) if "loads" in parts else None,
            margins_db=starts.margins_db,
            noise_w=None if noise_share is None else settings.radio.power_w * (shares * noise_share).sum(dim=-1),
        )


_layout = cache(Layout)
"""A graph knows its inputs by their identity."""


def _climb(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Adam on smoothed indicators."""
    state, settings, full_w = objective.state, objective.settings, objective.settings.radio.power_w
    total = starts.total_w.unsqueeze(-1) / full_w
    parts = {
        "beta": starts.beta.logit(1e-3),
        "phases": total[..., :0] if starts.phases is None else starts.phases.flatten(-2),
        "logits": (starts.power_w / full_w + LEAST_SHARE).log().masked_fill(~state.active_users, -1e9),
        "level": total.clamp(min=10 ** (-POWER_RANGE_DB / 10)).log(),
    }
    if starts.loads is not None:
        parts["loads"] = starts.loads.clamp(LEAST_LOAD, MOST_LOAD).log() / LOAD_PACE
    noise = None if starts.noise_w is None else starts.noise_w.unsqueeze(-1) / (full_w * total).clamp(min=1e-12)
    if noise is not None and settings.radio.knowledge.sees_eavesdroppers:  # Otherwise its share stays.
        parts["noise"] = noise.logit(LEAST_SHARE)
    layout = _layout("beta", *((name, part.shape[-1]) for name, part in parts.items() if name != "beta"))

    ascent, variables = Ascent.at(layout.join(parts)), _Variables(layout, starts, noise)
    schedule = [(SHARPENING ** (step / steps), rate_at(step / steps, step_size)) for step in range(steps)]
    for sharpness_and_rate in torch.tensor(schedule, dtype=torch.float64):
        ascent, objective = _step(ascent, objective, variables, sharpness_and_rate)
    end = variables.action(ascent.point, settings)
    return replace(end, power_w=full_w * end.power_w * state.active_users)


@Graphed
def _step(ascent: Ascent, objective: Objective, variables: _Variables, schedule: Tensor) -> tuple[Ascent, Objective]:
    """The objective comes back with what it has cached."""
    (sharpness, rate), state, settings = schedule, objective.state, objective.settings
    with torch.enable_grad():
        at = variables.action(point := ascent.point.detach().requires_grad_(), settings)
        streams = replace(at.streams, power_w=settings.radio.power_w * at.power_w) if state.links is not None else None
        reception = receive(state, at.beta, at.phases, settings, streams)
        (slope,) = torch.autograd.grad(objective.value(reception, at.power_w, smooth_indicator(sharpness)).sum(), point)
    ascent = ascent.climbed(slope, rate)
    ascent.point[..., variables.layout.span("level")].clamp_(-POWER_RANGE_DB / 10 * math.log(10), 0)
    return ascent, objective
