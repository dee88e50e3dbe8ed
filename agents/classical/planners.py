"""The classical opponents, which optimise each slot and plan their flight."""

from dataclasses import replace

import torch

from agents.classical.fixed import Beams, NoSurface
from agents.classical.flight_plan import FlightPlan
from twin.control.action import Action
from twin.control.beam_action import picked
from twin.control.controller import Controller
from twin.control.observation import Observation
from twin.radio.precoder import Streams
from twin.radio.rates import secrecy_rate_bps
from twin.radio.slot import receive
from twin.scene import Scene


class FlyingBeams(Beams):
    """`beams` on a planned flight. Refined each slot, this is `lyapunov`."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._plan = FlightPlan(scene)

    def act(self, observation: Observation) -> Action:
        return replace(super().act(observation), move_m=self._plan.move_m(observation))


class CirclingWithoutSurface(NoSurface):
    """Refined each slot, this is `lyapunov-no-surface`. Its place cannot matter, so it only saves energy."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._thrifty_m, self._middle_m = FlightPlan(scene).thrifty_m, scene.site.info.size_m / 2

    def act(self, observation: Observation) -> Action:
        east = torch.where(observation.uav_xyz_m[:, 0] > self._middle_m, -self._thrifty_m, self._thrifty_m)
        return replace(super().act(observation), move_m=torch.stack([east, torch.zeros_like(east)], dim=-1))


class MaxWeight(Controller):
    """All the power and the whole surface go to the user with the best queue-weighted secure rate."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._plan = FlightPlan(scene)

    def act(self, observation: Observation) -> Action:
        state, settings, users = observation.state, self.settings, self.settings.vehicles.users
        # One trial for each user, along a new first axis.
        phases = (state.direct[:, :users, None].angle() - state.cascaded[:, :users].angle()).transpose(0, 1)
        phases, beta = phases[:, :, None].expand(-1, -1, 2, -1), state.reflect_side[:, :users].T.float()
        shares = torch.eye(users, device=beta.device)[:, None].expand(-1, len(state.queue), -1)
        streams = Streams(settings.radio.power_w * shares)
        rates = receive(state, beta, phases, settings, streams).rates_bps(shares, settings.radio)
        rate, leak = (values.diagonal(dim1=0, dim2=2) for values in rates)
        secure_bps = secrecy_rate_bps(rate, leak)
        if self.scene.goal.packet_price and not self.scene.goal.secrecy_price:  # Only the part that carries data pays.
            secure_bps = secure_bps.minimum(state.queue * settings.packet_bps)
        # The plain rate decides where nobody can be secure.
        weight = (state.queue + settings.service.arrival_rate) * (secure_bps + 1e-6 * rate)
        trials = Action(self._plan.move_m(observation), beta, phases, streams.power_w)
        return picked(trials, weight.masked_fill(~state.active_users, -1).argmax(dim=-1))
