"""The classical opponents, which optimise each slot and plan their flight."""

from dataclasses import replace

import torch

from agents.controller import Controller
from agents.fixed import Beams
from agents.flight_plan import FlightPlan
from twin.action import Action
from twin.environment import Observation
from twin.link import rate_at_share_bps, secrecy_rate_bps
from twin.scene import Scene
from twin.slot import SlotState, gains_under
from twin.surface import coefficients


class FlyingBeams(Beams):
    """`beams` on a planned flight. Refined each slot, this is `lyapunov`."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._plan = FlightPlan(scene)

    def act(self, observation: Observation) -> Action:
        return replace(super().act(observation), move_m=self._plan.move_m(observation))


class MaxWeight(Controller):
    """All the power and the whole surface go to the user with the best queue-weighted secure rate."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._plan = FlightPlan(scene)

    def act(self, observation: Observation) -> Action:
        state, settings, users = observation.state, self.settings, self.settings.vehicles.users
        # One trial for each user, along a new second axis.
        phases = state.direct[:, :users, None].angle() - state.cascaded[:, :users].angle()
        beta = state.reflect_side[:, :users].float()
        trials = SlotState(*(value[:, None] for value in vars(state).values()))
        gains = gains_under(trials, coefficients(beta, phases[:, :, None], settings.surface), settings)
        rate, leak = (
            rate_at_share_bps(gain.diagonal(dim1=1, dim2=2), beta.new_ones(()), settings.radio) for gain in gains
        )
        # The plain rate decides where nobody can be secure.
        weight = (state.queue + settings.service.arrival_rate) * (secrecy_rate_bps(rate, leak) + 1e-6 * rate)
        winner = weight.masked_fill(~state.active_users, -1).argmax(dim=-1)
        rows = torch.arange(len(winner), device=winner.device)
        return Action(
            move_m=self._plan.move_m(observation),
            beta=beta[rows, winner],
            phases=phases[rows, winner, None].expand(-1, 2, -1),
            power_w=settings.radio.power_w * torch.nn.functional.one_hot(winner, users).float(),
        )
