"""The textbook precoders, on `beams`' surface and a planned flight. Their few constants are tuned to the scenario."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from agents.classical.fixed import equal_beams
from agents.classical.flight_plan import FlightPlan
from agents.optimiser.tuning import EAVESDROPPER_MARGINS_DB, NOISE_SHARES, USER_MARGINS_DB, tuned
from bridge.episodes import Episode
from startwin_core.graphs.graphed import Graphed
from twin.control.action import Action, with_margins
from twin.control.controller import Controller, evaluate
from twin.control.feasibility import MAX_LOAD
from twin.control.observation import Observation
from twin.environment import Twin
from twin.radio.coding import MARGINS_DB
from twin.radio.precoder import EAVESDROPPER_LOAD
from twin.radio.slot import receive
from twin.scene import Scene
from twin.service.metrics import Metrics
from twin.service.queues import oldest_thirds

LEAST_NOISE = 0.02


@dataclass(frozen=True)
class Constants:
    served: int
    """How many of the most urgent users get a beam."""
    focused: bool = True
    """Whether the surface points at them alone, or at all users."""
    inversion: float = 0.0
    """A user's power follows its gain to minus this power, so 0 gives equal powers."""
    noise_share: float = 0.0
    user_load: float = 0.0
    """Times a user's share of the power. 1 is the usual regularisation, and more nears exact nulls."""
    eavesdropper_load: float = 0.0
    user_margin_db: float = MARGINS_DB[0]
    eavesdropper_margin_db: float = MARGINS_DB[1]


class MatchedFilter(Controller):
    """`mrt`: each beam points straight at its user."""

    first = Constants(served=256)
    candidates: ClassVar[dict[str, tuple]] = {
        "eavesdropper_margin_db": EAVESDROPPER_MARGINS_DB,
        "user_margin_db": USER_MARGINS_DB,
        "served": (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256),
        "focused": (True, False),
        "noise_share": NOISE_SHARES,
        "inversion": (0.0, 0.25, 0.5, 0.75),
    }

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._plan, self.constants = FlightPlan(scene), self._meaningful(self.first)
        self._act = Graphed(self._decide)

    def act(self, observation: Observation) -> Action:
        return self._act(observation, self._plan.move_m(observation), self.constants)

    def _decide(self, observation: Observation, move_m: Tensor, constants: Constants) -> Action:
        state, settings, radio = observation.state, self.settings, self.settings.radio
        served = _most_urgent(observation, constants.served)
        cars = torch.constant_pad_nd(served, (0, settings.vehicles.eavesdroppers), True)
        beta, full_w = torch.full_like(observation.last_beta, 0.5), radio.power_w * (1 - constants.noise_share)
        loads = _shared_out(served.float(), constants.user_load)
        action = Action(
            move_m=move_m,
            beta=beta,
            phases=equal_beams(replace(state, direct=state.direct * cars) if constants.focused else state),
            power_w=_shared_out(served.float(), full_w),
            loads=torch.constant_pad_nd(loads, (0, settings.vehicles.eavesdroppers), constants.eavesdropper_load),
            noise_w=torch.full_like(beta, radio.power_w - full_w) if constants.noise_share else None,
        )
        if radio.chooses_rates:
            action = with_margins(action, constants.user_margin_db, constants.eavesdropper_margin_db)
        if not constants.inversion:
            return action
        gains = receive(state, beta, action.phases, settings, action.streams).by_user(radio).lit_snrs[:, 0]
        return replace(action, power_w=_shared_out(served * (gains + 1e-3) ** -constants.inversion, full_w))

    def tune(self, twin: Twin, episodes: Sequence[Episode]) -> None:
        def play(constants: Constants) -> Metrics:
            self.constants = constants
            return evaluate(twin, self, episodes)

        self.constants = tuned(self.constants, self.candidates, play, twin.settings, self._meaningful)

    @property
    def _least_noise(self) -> float:
        """Against eavesdroppers that no null can be aimed at."""
        return LEAST_NOISE * (self.settings.radio.has_array and not self.settings.radio.knowledge.is_complete)

    def _meaningful(self, constants: Constants) -> Constants:
        """The same for all that would act alike here."""
        vehicles, radio = self.settings.vehicles, self.settings.radio
        served = min(constants.served, vehicles.users)
        return replace(
            constants,
            served=served,
            user_margin_db=constants.user_margin_db * radio.chooses_rates,
            eavesdropper_margin_db=constants.eavesdropper_margin_db * radio.chooses_rates,
            focused=constants.focused or served == vehicles.users,
            noise_share=max(constants.noise_share, self._least_noise) * (vehicles.eavesdroppers > 0),
            user_load=constants.user_load * radio.has_array,
            eavesdropper_load=constants.eavesdropper_load * (radio.has_array and radio.knowledge.sees_eavesdroppers),
        )


class ZeroForcing(MatchedFilter):
    """Each beam has nulls on the other served users, and on the eavesdroppers as far as they are known.

    Users behind one surface have nearly the same row, and exact nulls cost them most of their gain. So the depth of
    the nulls is tuned too.
    """

    first = Constants(served=256, user_load=1.0, eavesdropper_load=EAVESDROPPER_LOAD)
    candidates: ClassVar[dict[str, tuple]] = {
        "user_load": (0.001, 0.03, 1.0, MAX_LOAD),
        "eavesdropper_load": (3.0, EAVESDROPPER_LOAD, 1e3, MAX_LOAD),
        **MatchedFilter.candidates,
    }


def _most_urgent(observation: Observation, count: int) -> Tensor:
    """Of the users with packets, those with the longest queues, where older packets count for more."""
    state = observation.state
    urgency = state.queue if state.queue_by_age is None else state.queue + oldest_thirds(state.queue_by_age).sum(dim=0)
    ranks = urgency.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
    return (ranks < count) & (state.queue > 0)


def _shared_out(weights: Tensor, total_w: float) -> Tensor:
    return weights * (total_w / weights.sum(dim=-1, keepdim=True).clamp(min=1e-20))
