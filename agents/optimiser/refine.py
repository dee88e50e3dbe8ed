"""Improving any controller's phases, beta and powers by gradient steps on the slot model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from agents.optimiser.backlog import drift, later_chances
from agents.optimiser.objective import Objective
from agents.optimiser.smoothing import smooth_indicator
from agents.optimiser.starts import further_starts
from agents.policy import PolicyController, Proposals
from agents.settings import OptimiserSettings
from agents.training.multipliers import relative_errors
from bridge.episodes import Episode
from startwin_core.layout import Layout
from startwin_core.tensors import map_tensors
from twin.control.action import POWER_RANGE_DB, Action, checked, make_feasible
from twin.control.beam_action import picked
from twin.control.controller import Controller, evaluate
from twin.control.observation import Observation
from twin.environment import Twin
from twin.radio.slot import receive

SHARPENING = 6.0
"""The smoothed indicators' sharpness grows from 1 to this."""
ADAM: dict[str, Any] = {
    "beta1": 0.7,
    "beta2": 0.9,
    "eps": 1e-9,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": True,
    "fused": True,
}
LEAST_SHARE = 2e-3
LATER_PACE = 1.1
"""How fast a packet's later chance grows with its time left. Slower tells the ages apart more."""
CALIBRATION_ROUNDS, CALIBRATION_STEPS, QUEUE_GAIN, CLOSE_ENOUGH = 7, 10, 120.0, 0.0015
Errors = NDArray[np.float64]


def refine(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Climb from each start, and take the best of all starts and ends, with their own powers or enumerated ones.

    All of `starts` but the move has a first axis of alternatives.
    """
    settings, full_w = objective.settings, objective.settings.radio.power_w
    ends = _climb(starts, objective, steps, step_size)
    beta, shares = torch.cat([starts.beta, ends.beta]), torch.cat([starts.power_w, ends.power_w]) / full_w
    phases = None if starts.phases is None or ends.phases is None else torch.cat([starts.phases, ends.phases])
    reception = receive(objective.state, beta, phases, settings)
    if settings.radio.power_control:
        level = shares.sum(dim=-1, keepdim=True)
        shares = torch.stack([shares, level * objective.best_shares(reception.at_level(level))])
    else:
        shares = torch.stack([shares, objective.best_shares(reception)])
    values, which = objective.value(reception, shares).max(dim=0)
    power_w = full_w * torch.where(which[..., None] > 0, shares[1], shares[0])
    return picked(Action(starts.move_m, beta, phases, power_w), values.argmax(dim=0))


def _climb(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Adam on smoothed indicators."""
    state, settings, full_w = objective.state, objective.settings, objective.settings.radio.power_w
    shares = starts.power_w / full_w
    parts = {
        "beta": starts.beta.logit(1e-3),
        "phases": shares[..., :0] if starts.phases is None else starts.phases.flatten(-2),
        "logits": (shares + LEAST_SHARE).log().masked_fill(~state.active_users, -1e9),
        "level": shares.sum(dim=-1, keepdim=True).clamp(min=10 ** (-POWER_RANGE_DB / 10)).log(),
    }
    layout = Layout("beta", *((name, parts[name].shape[-1]) for name in ("phases", "logits", "level")))

    def unpack(point: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        parts = layout.split(point)
        shares = parts["logits"].softmax(dim=-1)
        shares = shares * parts["level"].exp() if settings.radio.power_control else shares
        return (
            parts["beta"].sigmoid(),
            None if starts.phases is None else parts["phases"].unflatten(-1, (2, -1)),
            shares,
        )

    point, level = layout.join(parts), layout.span("level")
    moments: Any = [torch.zeros_like(point)], [torch.zeros_like(point)], [], [point.new_zeros(())]
    for step in range(steps):
        progress = step / steps
        with torch.enable_grad():
            beta, phases, shares = unpack(point.requires_grad_())
            reception = receive(state, beta, phases, settings)
            values = objective.value(reception, shares, smooth_indicator(SHARPENING**progress))
            (slope,) = torch.autograd.grad(values.sum(), point)
        rate = step_size * (0.5 + 0.5 * math.cos(math.pi * progress))
        adam([point := point.detach()], [slope], *moments, lr=rate, **ADAM)
        point[..., level].clamp_(-POWER_RANGE_DB / 10 * math.log(10), 0)
    beta, phases, shares = unpack(point)
    return Action(starts.move_m, beta, phases, full_w * shares * state.active_users)


class Refined(Controller):
    """Another controller's action, refined. Its move is left alone."""

    def __init__(self, inner: Controller, steps: int, optimiser: OptimiserSettings) -> None:
        super().__init__(inner.scene)
        self._inner, self._steps, self._optimiser = inner, steps, optimiser
        self.prices = torch.zeros(3, device=inner.scene.device)

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._inner.reset(episodes)

    def act(self, observation: Observation) -> Action:
        inner, state, settings, optimiser = self._inner, observation.state, self.settings, self._optimiser
        if isinstance(inner, PolicyController):
            proposals = inner.propose(observation)
        else:
            action = checked(inner.act(observation), state.active_users, settings)
            proposals = Proposals.only(make_feasible(action, state.active_users, settings))
        objective, starts = self._objective(observation, proposals), proposals.starts
        if (missing := optimiser.starts - len(starts.beta)) > 0:
            more = further_starts(picked(starts, torch.zeros_like(observation.last_beta).long()), objective, missing)
            starts = replace(map_tensors(lambda *parts: torch.cat(parts), starts, more), move_m=starts.move_m)
        return refine(starts, objective, self._steps, optimiser.step_size)

    def _objective(self, observation: Observation, proposals: Proposals) -> Objective:
        """With the controller's own forecasts where it has any."""
        state, settings, optimiser = observation.state, self.settings, self._optimiser
        slots_left, chances = settings.episode.slots - 1 - observation.slot, proposals.later_chances
        future_delay = proposals.future_delay or drift(state, slots_left, optimiser.drift_weight, settings)
        if chances is None and settings.deadline_slots:
            ceiling, pace = (torch.full_like(state.queue, each) for each in (optimiser.later_chance, LATER_PACE))
            chances = later_chances(ceiling, pace, torch.full_like(observation.last_beta, slots_left > 0), settings)
        return Objective(state, self.prices, future_delay, self.scene.goal, chances)

    def calibrate(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        """Set the prices of delay and outage by running a virtual queue for each over validation episodes.

        The limits bound means over episodes. A queue that started afresh in each episode would let the easy ones slack
        while the hard ones cannot catch up, and one that ran on would tie an episode's result to those before it.
        """
        if not self._optimiser.max_price:
            return
        quick = Refined(self._inner, min(self._steps, CALIBRATION_STEPS), self._optimiser)

        def errors_of(controller: Refined) -> Errors:
            controller.prices = self.prices
            return relative_errors(evaluate(twin, controller, episodes), self.settings)

        errors = self._run_queues(lambda: errors_of(quick))
        if self._steps > CALIBRATION_STEPS and self.prices.any():  # More steps keep the limits at lower prices.
            full = errors_of(self)
            offset = full - (errors_of(quick) if errors is None else errors)
            self._run_queues(lambda: errors_of(quick) + offset, known=full)

    def _run_queues(self, errors_now: Callable[[], Errors], known: Errors | None = None) -> Errors | None:
        """`known` are the errors at the present prices. Returns those at the final ones, if they were measured."""
        queues, last = np.array(self.prices.tolist()), np.zeros(3)
        gains = np.array([QUEUE_GAIN, QUEUE_GAIN, 0])  # Energy is spent by the move, which is not refined.
        for _ in range(CALIBRATION_ROUNDS):
            errors, known = errors_now() if known is None else known, None
            gains *= np.where(errors * last < 0, 0.5, np.where(errors * last > 0, 1.5, 1))
            before, queues, last = queues, (queues + gains * errors).clip(0, self._optimiser.max_price), errors
            self.prices = self.prices.new_tensor(queues)
            if ((queues == before) | (np.abs(errors) < CLOSE_ENOUGH)).all():
                break
        return errors if (queues == before).all() else None
