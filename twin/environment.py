"""The twin: traffic, blockage, channels, queues and the UAV, stepped together over a batch of episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from bridge.episodes import Episode
from bridge.seating import Seating
from bridge.traffic import Cars, Traffic
from twin.action import Action, make_feasible
from twin.channel import Links, draw_channels, estimate_channels, mean_gains
from twin.draws import Draws
from twin.link import cascade
from twin.scene import Scene
from twin.slot import Scores, Service, SlotState, reward, score, serve
from twin.surface import on_reflect_side
from twin.uav import flight_energy_j


@dataclass(frozen=True)
class Observation:
    """What a controller sees (eq. 44), with what makes it Markov: direct channels, blockage, time and energy.

    Every tensor starts with an axis of episodes. An empty seat is inactive, at the origin, with zero channels.
    """

    slot: int
    uav_xyz_m: Tensor
    vehicle_xyz_m: Tensor
    active: Tensor
    reflect_side: Tensor
    blocked: Links
    channels: Links
    """Estimates, never the true channels."""
    queue: Tensor
    energy_used_j: Tensor
    last_beta: Tensor
    last_power_w: Tensor

    @cached_property
    def state(self) -> SlotState:
        """The input of the slot model."""
        return SlotState(self.channels.direct, cascade(self.channels), self.reflect_side, self.active, self.queue)


@dataclass(frozen=True)
class Step:
    """All that happened in one slot."""

    truth: Observation
    """The slot as it was, with the true channels."""
    cars: Cars
    """Every car in the service area, seated or not."""
    seated: Tensor
    """[episodes, cars]: the number of the car in each seat."""
    action: Action
    service: Service
    scores: Scores
    reward: Tensor
    arrivals: Tensor
    dropped: Tensor
    """[episodes]: packets lost with the cars that left before this slot."""
    next_uav_xyz_m: Tensor


class Twin:
    """Call `reset`, then `step` and `advance` for each slot."""

    def __init__(self, scene: Scene, traffic: Traffic) -> None:
        self.scene, self.traffic, self.settings = scene, traffic, scene.settings

    def reset(self, episodes: Sequence[Episode]) -> Observation:
        vehicles, device = self.settings.vehicles, self.scene.device
        self._slots: Iterator[Cars] = self.traffic.play(episodes)
        self._seating = Seating(episodes, vehicles)
        self._draws = Draws(episodes, self.settings, device)
        nothing = torch.zeros(len(episodes), vehicles.users, device=device)
        return self._observe(
            slot=0,
            uav_xyz_m=self.scene.uav_start_xyz_m.expand(len(episodes), 3),
            queue=nothing,
            energy_used_j=nothing[:, 0],
            last_beta=nothing[:, 0] + 0.5,
            last_power_w=nothing + self.settings.radio.power_w / vehicles.users,
        )

    @torch.no_grad()
    def step(self, action: Action) -> Step:
        """Apply an action to the present slot."""
        truth, settings = self._truth, self.settings
        state = truth.state
        action = make_feasible(action, state.active_users, settings)
        service = serve(state, action, settings)
        uav_xyz_m = self.scene.fly(truth.uav_xyz_m, action.move_m)
        move_m = (uav_xyz_m - truth.uav_xyz_m)[:, :2]
        scores = score(state, service, flight_energy_j(move_m, settings.episode.slot_s, settings.uav), settings)
        arrivals = self._draws.arrivals() * state.active_users
        self._last = Step(
            truth=truth,
            cars=self._cars,
            seated=self._seated,
            action=replace(action, move_m=move_m),
            service=service,
            scores=scores,
            reward=reward(scores, settings.reward),
            arrivals=arrivals,
            dropped=self._dropped,
            next_uav_xyz_m=uav_xyz_m,
        )
        return self._last

    def advance(self) -> Observation | None:
        """Go on to the next slot, SUMO included. Returns None once the episode is over."""
        last = self._last
        if last.truth.slot + 1 == self.settings.episode.slots:
            return None
        return self._observe(
            slot=last.truth.slot + 1,
            uav_xyz_m=last.next_uav_xyz_m,
            queue=last.service.backlog + last.arrivals,  # Eq. 33.
            energy_used_j=last.truth.energy_used_j + last.scores.energy_j,
            last_beta=last.action.beta,
            last_power_w=last.action.power_w,
        )

    def _observe(
        self,
        slot: int,
        uav_xyz_m: Tensor,
        queue: Tensor,
        energy_used_j: Tensor,
        last_beta: Tensor,
        last_power_w: Tensor,
    ) -> Observation:
        scene, settings = self.scene, self.settings
        self._cars = next(self._slots)
        self._seated, car_xyz_m = (torch.from_numpy(part).to(scene.device) for part in self._seating.update(self._cars))
        active = self._seated > 0
        kept = queue * active[:, : settings.vehicles.users]
        self._dropped = (queue - kept).sum(dim=-1)
        blocked = scene.blocked(uav_xyz_m, car_xyz_m)
        gain = mean_gains(scene.bs_xyz_m, uav_xyz_m, car_xyz_m, blocked, settings)
        gain = Links(gain.direct * active, gain.feeder, gain.air * active)
        channels = draw_channels(scene.bs_xyz_m, uav_xyz_m, car_xyz_m, blocked, gain, self._draws.scatter(), settings)
        self._truth = Observation(
            slot=slot,
            uav_xyz_m=uav_xyz_m,
            vehicle_xyz_m=car_xyz_m,
            active=active,
            reflect_side=on_reflect_side(scene.bs_xyz_m, uav_xyz_m, car_xyz_m),
            blocked=Links(blocked.direct & active, blocked.feeder, blocked.air & active),
            channels=channels,
            queue=kept,
            energy_used_j=energy_used_j,
            last_beta=last_beta,
            last_power_w=last_power_w,
        )
        if not settings.radio.csi_error:
            return self._truth
        error = self._draws.estimation_error()
        return replace(self._truth, channels=estimate_channels(channels, gain, error, settings.radio.csi_error))
