"""Improving any controller's phases, beta and powers by gradient steps on the slot model."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agents.optimiser.adam import Ascent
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
from twin.control.action import MAX_LOAD, POWER_RANGE_DB, Action, checked, make_feasible, of_precoder
from twin.control.beam_action import joined, picked
from twin.control.controller import Controller, evaluate
from twin.control.observation import Observation
from twin.environment import Twin
from twin.radio.precoder import NOISE_SHARES, default_loads
from twin.radio.slot import receive, rows_of
from twin.radio.state import SlotState
from twin.settings import TwinSettings

SHARPENING = 6.0
"""The smoothed indicators' sharpness grows from 1 to this."""
LEAST_SHARE = 2e-3
LEAST_LOAD, MOST_LOAD, LOAD_PACE = 1e-6, 1e3, 2.0
"""Loads start within these, where they have a gradient, and their logarithms move this much faster than phases."""
LATER_PACE = 1.1
"""How fast a packet's later chance grows with its time left. Slower tells the ages apart more."""
CALIBRATION_ROUNDS, CALIBRATION_STEPS, QUEUE_GAIN, CLOSE_ENOUGH = 7, 10, 120.0, 0.0015
Errors = NDArray[np.float64]


def refine(starts: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Climb from each start, and take the best of all starts and ends, with their own powers or enumerated ones.

    All of `starts` but the move has a first axis of alternatives.
    """
    state, settings, full_w = objective.state, objective.settings, objective.settings.radio.power_w
    if settings.radio.has_array:
        starts = _with_loads_and_noise(starts, settings)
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


def _with_loads_and_noise(action: Action, settings: TwinSettings) -> Action:
    """As it would be played, with nothing left to the defaults."""
    loads = default_loads(action.power_w, settings) if action.loads is None else action.loads
    return replace(action, loads=loads, noise_w=0 * action.total_w if action.noise_w is None else action.noise_w)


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
    layout = Layout("beta", *((name, part.shape[-1]) for name, part in parts.items() if name != "beta"))

    def unpack(point: Tensor) -> Action:
        """With shares of P_max for powers."""
        parts = layout.split(point)
        shares, noise_share = parts["logits"].softmax(dim=-1), parts["noise"].sigmoid() if "noise" in parts else noise
        if settings.radio.power_control:
            shares = shares * parts["level"].exp()
        return Action(
            move_m=starts.move_m,
            beta=parts["beta"].sigmoid(),
            phases=None if starts.phases is None else parts["phases"].unflatten(-1, (2, -1)),
            power_w=shares if noise_share is None else shares * (1 - noise_share),
            loads=(LOAD_PACE * parts["loads"]).exp().clamp(max=MAX_LOAD) if "loads" in parts else None,
            noise_w=None if noise_share is None else full_w * (shares * noise_share).sum(dim=-1),
        )

    ascent, level = Ascent(layout.join(parts), step_size), layout.span("level")
    for step in range(steps):
        progress = step / steps
        with torch.enable_grad():
            at = unpack(ascent.point.requires_grad_())
            streams = replace(at.streams, power_w=full_w * at.power_w) if state.links is not None else None
            reception = receive(state, at.beta, at.phases, settings, streams)
            values = objective.value(reception, at.power_w, smooth_indicator(SHARPENING**progress))
            total = values.sum()
        ascent.step(total, progress)
        ascent.point[..., level].clamp_(-POWER_RANGE_DB / 10 * math.log(10), 0)
    end = unpack(ascent.point)
    return replace(end, power_w=full_w * end.power_w * state.active_users)


def _better_of(given: Action, refined: Action, objective: Objective) -> Action:
    """A controller's own precoder may lie outside the family that `refine` searches, and is kept where it is better."""
    settings, precoders, values = objective.settings, [], []
    for action in (given, refined):
        rows = rows_of(objective.state, action.beta, action.phases, settings)
        precoder = rows.precode(action.streams)
        values.append(objective.value(rows.powers(precoder), precoder.shares))
        precoders.append(precoder.matrix.movedim(-1, 0) * settings.radio.power_w**0.5)
    matrices = pad_sequence(precoders, batch_first=True).movedim(1, -1)  # They may differ in their columns of noise.
    beta, phases = map_tensors(
        lambda *both: torch.stack(both), *((each.beta, each.phases) for each in (given, refined))
    )
    options = of_precoder(Action(given.move_m, beta, phases, given.power_w), matrices, settings.vehicles.users)
    return picked(options, torch.stack(values).argmax(dim=0))


class Refined(Controller):
    """Another controller's action, refined. Its move is left alone."""

    improve = staticmethod(refine)

    def __init__(self, inner: Controller, steps: int, optimiser: OptimiserSettings) -> None:
        super().__init__(inner.scene)
        self._inner, self._steps, self._optimiser = inner, steps, optimiser
        self.prices = torch.zeros(3, device=inner.scene.device)
        self.noise_share = 0.0
        """Of an action without artificial noise, where `needs_tuning`."""

    @property
    def needs_tuning(self) -> bool:
        """The model cannot price noise against eavesdroppers that it does not know. A policy has learned its own."""
        radio, learned = self.settings.radio, isinstance(self._inner, PolicyController)
        return (
            radio.has_array
            and self.settings.vehicles.eavesdroppers > 0
            and not (radio.knowledge.sees_eavesdroppers or learned)
        )

    def tune(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        def reward_with(noise_share: float) -> float:
            self.noise_share = noise_share
            return evaluate(twin, self._quick(), episodes)["reward"].mean()

        self.noise_share = max(NOISE_SHARES, key=reward_with)

    def _quick(self) -> "Refined":
        quick = copy.copy(self)
        quick._steps = min(self._steps, CALIBRATION_STEPS)
        return quick

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._inner.reset(episodes)

    def act(self, observation: Observation) -> Action:
        inner, state, settings, optimiser = self._inner, observation.state, self.settings, self._optimiser
        given = None
        if isinstance(inner, PolicyController):
            proposals = inner.propose(observation)
        else:
            given = make_feasible(
                checked(inner.act(observation), state.active_users, settings), state.active_users, settings
            )
            start = replace(given, precoder=None)
            if self.noise_share and start.noise_w is None:
                power_w, noise_w = start.power_w * (1 - self.noise_share), start.total_w * self.noise_share
                start = replace(start, power_w=power_w, noise_w=noise_w)
            proposals = Proposals.only(start if settings.radio.has_array else replace(start, loads=None, noise_w=None))
        objective, starts = self._objective(observation, proposals), proposals.starts
        if (missing := optimiser.starts - len(starts.beta)) > 0:
            starts = _with_loads_and_noise(starts, settings) if settings.radio.has_array else starts
            first = picked(starts, torch.zeros_like(observation.last_beta).long())
            starts = joined(starts, further_starts(first, objective, missing))
        refined = self.improve(starts, objective, self._steps, optimiser.step_size)
        if given is None or (given.precoder is None and (settings.radio.has_array or given.noise_w is None)):
            return refined
        return _better_of(given, refined, replace(objective, state=observation.with_feed(settings).state))

    def state_of(self, observation: Observation) -> SlotState:
        return observation.state

    def _objective(self, observation: Observation, proposals: Proposals) -> Objective:
        """With the controller's own forecasts where it has any."""
        state, settings, optimiser = self.state_of(observation), self.settings, self._optimiser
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
        quick = self._quick()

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
