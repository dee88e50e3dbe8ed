"""A controller whose actions an optimiser improves, at the prices that the limits need."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from agents.optimiser.backlog import drift, later_chances
from agents.optimiser.objective import Objective
from agents.optimiser.refine import refine, with_loads_and_noise
from agents.optimiser.starts import further_starts
from agents.policy import PolicyController, Proposals
from agents.settings import OptimiserSettings
from agents.training.multipliers import relative_errors
from bridge.episodes import Episode
from startwin_core.tensors import map_tensors
from twin.control.action import Action, checked, make_feasible, of_precoder
from twin.control.beam_action import joined, picked
from twin.control.controller import Controller, evaluate
from twin.control.observation import Observation
from twin.environment import Twin
from twin.radio.matrix import Rows
from twin.radio.precoder import NOISE_SHARES
from twin.radio.state import SlotState

LATER_PACE = 1.1
"""How fast a packet's later chance grows with its time left. Slower tells the ages apart more."""
CALIBRATION_ROUNDS, CALIBRATION_STEPS, QUEUE_GAIN, CLOSE_ENOUGH = 7, 10, 120.0, 0.0015
Errors = NDArray[np.float64]


def _better_of(given: Action, refined: Action, objective: Objective) -> Action:
    """A controller's own precoder may lie outside the family that `refine` searches, and is kept where it is better."""
    settings, precoders, values = objective.settings, [], []
    for action in (given, refined):
        rows = Rows(objective.state, action.beta, action.phases, settings)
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
