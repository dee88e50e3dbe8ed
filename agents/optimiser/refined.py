"""A controller whose actions an optimiser improves, at the prices that the limits need."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from agents.optimiser.backlog import drift, later_chances
from agents.optimiser.objective import Objective
from agents.optimiser.refine import refine, with_loads_and_noise
from agents.optimiser.starts import further_starts
from agents.optimiser.tuning import EAVESDROPPER_MARGINS_DB, NOISE_SHARES, USER_MARGINS_DB, tuned
from agents.policy import PolicyController, Proposals
from agents.settings import OptimiserSettings
from agents.training.multipliers import LIMITS, relative_errors
from bridge.episodes import Episode
from startwin_core.tensors import constant, map_tensors
from twin.control.action import Action, with_margins, with_noise
from twin.control.beam_action import joined, picked
from twin.control.controller import Controller, evaluate
from twin.control.feasibility import checked, make_feasible, of_precoder
from twin.control.observation import Observation
from twin.environment import Twin
from twin.radio.coding import MARGINS_DB
from twin.radio.matrix import Rows
from twin.radio.state import SlotState
from twin.service.metrics import Metrics

LATER_PACE = 1.1
"""How fast a packet's later chance grows with its time left. Slower tells the ages apart more."""
CALIBRATION_ROUNDS, CALIBRATION_STEPS, QUEUE_GAIN, CLOSE_ENOUGH = 7, 10, 120.0, 0.0015
LEAK_GAIN, FIRST_NOISE_SHARE = 1.0, 0.3
Errors = NDArray[np.float64]


def _better_of(given: Action, refined: Action, objective: Objective) -> Action:
    """A controller's own precoder may lie outside the family that `refine` searches, and is kept where it is better."""
    settings, precoders, values = objective.settings, [], []
    for action in (given, refined):
        rows = Rows(objective.state, action.beta, action.phases, settings)
        precoder = rows.precode(action.streams)
        values.append(objective.value(rows.expected(precoder, refined.margins_db), precoder.shares))
        precoders.append(precoder.matrix.movedim(-1, 0) * settings.radio.power_w**0.5)
    matrices = pad_sequence(precoders, batch_first=True).movedim(1, -1)  # They may differ in their columns of noise.
    beta, phases = map_tensors(
        lambda *both: torch.stack(both), *((each.beta, each.phases) for each in (given, refined))
    )
    options = of_precoder(Action(given.move_m, beta, phases, given.power_w), matrices, settings.vehicles.users)
    return replace(picked(options, torch.stack(values).argmax(dim=0)), margins_db=refined.margins_db)


@dataclass(frozen=True)
class Guards:
    noise_share: float = 0.0
    """Of an action without artificial noise."""
    user_margin_db: float = MARGINS_DB[0]
    eavesdropper_margin_db: float = MARGINS_DB[1]


class Refined(Controller):
    """Another controller's action, refined. Its move is left alone."""

    improve = staticmethod(refine)

    def __init__(self, inner: Controller, steps: int, optimiser: OptimiserSettings) -> None:
        super().__init__(inner.scene)
        self._inner, self._steps, self._optimiser = inner, steps, optimiser
        self.prices = torch.zeros(len(LIMITS), device=inner.scene.device)
        self.guards = Guards(FIRST_NOISE_SHARE * ("noise_share" in self._candidates))

    @cached_property
    def _candidates(self) -> dict[str, tuple]:
        """The model cannot price what guards against the unknown, so it is tuned. A policy has learned its own."""
        settings, radio, candidates = self.settings, self.settings.radio, dict[str, tuple]()
        if radio.chooses_rates:
            candidates |= {"eavesdropper_margin_db": EAVESDROPPER_MARGINS_DB, "user_margin_db": USER_MARGINS_DB}
        if radio.has_array and settings.vehicles.eavesdroppers and not radio.knowledge.is_complete:
            candidates |= {"noise_share": NOISE_SHARES}
        return {} if isinstance(self._inner, PolicyController) else candidates

    @property
    def needs_tuning(self) -> bool:
        return bool(self._candidates)

    @property
    def needs_prices(self) -> bool:
        """Whether a limit that a price could keep can be broken."""
        settings, limits = self.settings, self.settings.limits
        can_wait = not settings.deadline_slots or limits.delay_slots < 2 * settings.deadline_slots
        can_leak = limits.leaked_share < 1 and not settings.radio.chooses_rates
        return self._optimiser.max_price > 0 and (limits.sop < 1 or can_wait or can_leak)

    def tune(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        def play(guards: Guards) -> Metrics:
            self.guards = guards
            return evaluate(twin, self._quick(), episodes)

        self.guards = tuned(self.guards, self._candidates, play, twin.settings)

    def _guarded(self, action: Action) -> Action:
        """A start for the optimiser, which chooses its own precoder and rates."""
        radio, guards = self.settings.radio, self.guards
        start = replace(action, precoder=None, code_rate_bps=None, data_rate_bps=None)
        if guards.noise_share and start.noise_w is None:
            start = with_noise(start, constant(guards.noise_share, start.beta.device))
        if radio.chooses_rates:
            start = with_margins(start, guards.user_margin_db, guards.eavesdropper_margin_db)
        return start if radio.has_array else replace(start, loads=None, noise_w=None)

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
            proposals = Proposals.only(self._guarded(given))
        objective, starts = self._objective(observation, proposals), proposals.starts
        if (missing := optimiser.starts - len(starts.beta)) > 0:
            starts = with_loads_and_noise(starts, settings) if settings.radio.has_array else starts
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
        frames_left, chances = (
            (settings.episode.slots - observation.slot) * settings.episode.frames - 1 - observation.frame,
            proposals.later_chances,
        )
        future_delay = proposals.future_delay or drift(state, frames_left, optimiser.drift_weight, settings)
        if chances is None and settings.deadline_slots:
            ceiling, pace = (torch.full_like(state.queue, each) for each in (optimiser.later_chance, LATER_PACE))
            chances = later_chances(ceiling, pace, torch.full_like(observation.last_beta, frames_left > 0), settings)
        return Objective(state, self.prices, future_delay, self.scene.goal, chances)

    def calibrate(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        """Set the prices of delay, outage and leaks by running a virtual queue for each over validation episodes.

        The limits bound means over episodes. A queue that started afresh in each episode would let the easy ones slack
        while the hard ones cannot catch up, and one that ran on would tie an episode's result to those before it.
        """
        if not self.needs_prices:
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
        queues, last = np.array(self.prices.tolist()), np.zeros(len(LIMITS))
        # Energy is spent by the move, which is not refined, and chosen rates leak by their margins.
        gains = np.array([QUEUE_GAIN, QUEUE_GAIN, 0, LEAK_GAIN * (not self.settings.radio.chooses_rates)])
        for _ in range(CALIBRATION_ROUNDS):
            errors, known = errors_now() if known is None else known, None
            gains *= np.where(errors * last < 0, 0.5, np.where(errors * last > 0, 1.5, 1))
            before, queues, last = queues, (queues + gains * errors).clip(0, self._optimiser.max_price), errors
            self.prices = self.prices.new_tensor(queues)
            if ((queues == before) | (np.abs(errors) < CLOSE_ENOUGH)).all():
                break
        return errors if (queues == before).all() else None
