"""Improving any controller's phases, beta and powers by gradient steps on the slot model."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agents.controller import Controller, evaluate
from agents.multipliers import relative_errors
from agents.objective import Objective
from agents.settings import OptimiserSettings
from agents.smoothing import smooth_indicator
from bridge.episodes import Episode
from twin.action import Action
from twin.environment import Observation, Twin
from twin.slot import applied_coefficients, gains_under

SHARPNESS = (1.0, 6.0)
MOMENTUM, MEMORY = 0.7, 0.9
LEAST_SHARE = 2e-3
CALIBRATION_ROUNDS, CALIBRATION_STEPS, QUEUE_GAIN, CLOSE_ENOUGH = 6, 10, 120.0, 0.004


def refine(action: Action, objective: Objective, steps: int, step_size: float) -> Action:
    """Adam on smoothed indicators, then the powers by enumeration. The given phases and beta stay if better."""
    state, settings = objective.state, objective.settings

    def gains(beta: Tensor, phases: Tensor | None) -> tuple[Tensor, Tensor]:
        return gains_under(state, applied_coefficients(state, beta, phases, settings), settings)

    if action.phases is None:
        shares, _ = objective.best_shares(*gains(action.beta, None))
        return Action(action.move_m, action.beta, None, shares * settings.radio.power_w)

    def unpack(point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        beta, phases, logits = point.split([1, 2 * settings.surface.elements, settings.vehicles.users], dim=-1)
        shares = logits.masked_fill(~state.active_users, -1e9).softmax(dim=-1)
        return beta[:, 0].sigmoid(), phases.unflatten(-1, (2, -1)), shares

    logits = (action.power_w / settings.radio.power_w + LEAST_SHARE).log()
    point = torch.cat([action.beta[:, None].logit(1e-3), action.phases.flatten(1), logits], dim=-1)
    velocity, power = torch.zeros_like(point), torch.zeros_like(point)
    for step in range(steps):
        progress = step / steps
        with torch.enable_grad():
            beta, phases, shares = unpack(point.requires_grad_())
            indicator = smooth_indicator(SHARPNESS, progress)
            (slope,) = torch.autograd.grad(objective.user_values(*gains(beta, phases), shares, indicator).sum(), point)
        velocity, power = velocity.lerp(slope, 1 - MOMENTUM), power.lerp(slope.square(), 1 - MEMORY)
        rate = step_size * (0.5 + 0.5 * math.cos(math.pi * progress))
        rate *= math.sqrt(1 - MEMORY ** (step + 1)) / (1 - MOMENTUM ** (step + 1))
        point = point.detach().addcdiv(velocity, power.sqrt() + 1e-9, value=rate)

    beta, phases, _ = unpack(point)
    beta, phases = torch.stack([action.beta, beta]), torch.stack([action.phases, phases])
    shares, values = objective.best_shares(*gains(beta, phases))
    best = (values[1] > values[0]).long(), torch.arange(len(point), device=point.device)
    return Action(action.move_m, beta[best], phases[best], shares[best] * settings.radio.power_w)


class Refined(Controller):
    """Another controller's action, refined. Its move is left alone."""

    def __init__(self, inner: Controller, steps: int, optimiser: OptimiserSettings) -> None:
        super().__init__(inner.scene)
        self._inner, self._steps, self._optimiser = inner, steps, optimiser
        self.prices = torch.zeros(3, device=inner.scene.device)

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._inner.reset(episodes)

    def act(self, observation: Observation) -> Action:
        slots_left = self.settings.episode.slots - 1 - observation.slot
        objective = Objective(observation.state, slots_left, self.prices, self._optimiser.drift_weight, self.settings)
        return refine(self._inner.act(observation), objective, self._steps, self._optimiser.step_size)

    def calibrate(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        """Set the prices of delay and outage by running a virtual queue for each over validation episodes.

        The limits bound means over episodes. A queue that started afresh in each episode would let the easy ones slack
        while the hard ones cannot catch up, and one that ran on would tie an episode's result to those before it.
        """
        trial = Refined(self._inner, min(self._steps, CALIBRATION_STEPS), self._optimiser)
        queues, last, bound = np.zeros(3), np.zeros(3), self._optimiser.max_price
        gains = np.array([QUEUE_GAIN, QUEUE_GAIN, 0])  # Energy is spent by the move, which is not refined.
        for _ in range(CALIBRATION_ROUNDS if bound else 0):
            errors = relative_errors(evaluate(twin, trial, episodes), self.settings)
            gains *= np.where(errors * last < 0, 0.5, np.where(errors * last > 0, 1.5, 1))
            before, queues, last = queues, (queues + gains * errors).clip(0, bound), errors
            trial.prices = self.prices = self.prices.new_tensor(queues)
            if ((queues == before) | (np.abs(errors) < CLOSE_ENOUGH)).all():
                break
