"""The twin: traffic, blockage, channels, queues and the UAV, stepped together over a batch of episodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bridge.episodes import Episode
from bridge.traffic.cars import Cars, Traffic
from bridge.traffic.seating import Seating
from startwin_core.graphs.graphed import Graphed
from startwin_core.tensors import tensor_record
from twin.channel.slot_channels import Motion
from twin.control.action import Action
from twin.control.feasibility import checked, make_feasible
from twin.control.observation import Observation
from twin.control.sensing import Sensing
from twin.control.transmission import Transmission, transmit
from twin.draws import Draws
from twin.geometry.mission import Course
from twin.geometry.uav import flight_energy_j
from twin.radio.slot import Service
from twin.scene import Scene
from twin.service.queues import backlog_by_age, leaked_packets
from twin.service.reward import Scores, score


@tensor_record
class Step:
    """All that happened in one frame. By default a slot is one frame."""

    scene: Scene
    truth: Observation
    """The frame as it was, with the true channels."""
    find_cars: Callable[[], Cars]
    seated: Tensor
    """[episodes, cars]: the number of the car in each seat."""
    action: Action
    """As applied. It has its precoder wherever the rates took the whole matrix."""
    coefficients: Tensor
    """[episodes, sides, elements], as applied, an active surface's gain included."""
    direct: Tensor
    """[episodes, users]: the amplitude of each user's own signal, by the direct path."""
    reflected: Tensor
    """[episodes, sides, users]: the same by way of the surface, from either side."""
    service: Service
    energy_j: Tensor
    """Its share of the slot's."""
    arrivals: Tensor
    next_uav_xyz_m: Tensor
    """In the next frame."""
    backlog_by_age: Tensor | None
    """[episodes, users, ages], if there is a deadline. Its last age expires."""
    attitude: Tensor | None = None
    """[episodes, 3]: the UAV's roll, pitch and yaw in radians, if it jitters."""

    @cached_property
    def cars(self) -> Cars:
        """A copy of every car in the service area, seated or not."""
        return self.find_cars()

    @property
    def expired_packets(self) -> Tensor:
        """Without a deadline, those that still wait when the episode ends."""
        if self.backlog_by_age is not None:
            return self.backlog_by_age[..., -1]
        return self.service.backlog + self.arrivals if self.ends_episode else torch.zeros_like(self.arrivals)

    @property
    def index(self) -> int:
        """Among the episode's frames."""
        return self.truth.slot * self.scene.settings.episode.frames + self.truth.frame

    @property
    def ends_slot(self) -> bool:
        return self.truth.frame + 1 == self.scene.settings.episode.frames

    @property
    def ends_episode(self) -> bool:
        return self.index + 1 == self.scene.settings.episode.all_frames

    @property
    def secret_packets(self) -> Tensor:
        return self.scores.secret_packets

    @property
    def leaked_packets(self) -> Tensor:
        return leaked_packets(
            self.truth.queue, self.service.rate_bps, self.secret_packets, self.scene.settings, self.service.fates
        )

    @cached_property
    def scores(self) -> Scores:
        service, queue, settings = self.service, self.truth.queue, self.scene.settings
        active = self.truth.active[:, : settings.vehicles.users]
        return score(service.rate_bps, service.leak_bps, queue, active, self.energy_j, settings, fates=service.fates)

    @cached_property
    def reward(self) -> Tensor:
        return self.scene.reward(self.scores, self.scene.settings)


class _Flight(NamedTuple):
    """One slot's."""

    move_m: Tensor
    destination_m: Tensor
    course: Course | None


class _Outcome(NamedTuple):
    sent: Transmission
    flight: _Flight
    energy_j: Tensor
    arrivals: Tensor
    backlog_by_age: Tensor | None
    past: dict[str, Any]
    """The fields of the next observation that it decides."""


class Twin:
    """Call `reset`, then `step` and `advance` for each frame."""

    def __init__(self, scene: Scene, traffic: Traffic) -> None:
        self.scene, self.traffic, self.settings = scene, traffic, scene.settings
        self._sensing, self._play = Sensing(scene), Graphed(self._find_outcome)

    def reset(self, episodes: Sequence[Episode]) -> Observation:
        vehicles, device = self.settings.vehicles, self.scene.device
        self._slots = self._seats_by_slot(episodes)
        self._draws = Draws(episodes, self.settings, device)
        nothing = torch.zeros(len(episodes), vehicles.seats, 3, device=device)
        queue = nothing[:, : vehicles.users, 0]
        start_m, mission = self.scene.uav_start_xyz_m.repeat(len(episodes), 1), self.scene.mission
        self._flight = _Flight(
            nothing[:, 0, : self.settings.move_size], start_m, mission.begin(len(episodes)) if mission else None
        )
        return self._begin_slot(
            slot=0,
            queue=queue,
            queue_by_age=queue.new_zeros((*queue.shape, ages)) if (ages := self.settings.deadline_slots) else None,
            last_vehicle_xyz_m=nothing,
            was_active=nothing[..., 0] > 0,
            energy_used_j=queue[:, 0],
            last_beta=queue[:, 0] + 0.5,
            last_power_w=queue + self.settings.radio.power_w / vehicles.users,
        )

    def step(self, action: Action, trusted: bool = False) -> Step:
        """Apply an action to the present frame. A trusted one is not checked, which would make a GPU wait."""
        truth, seen, settings = self._truth, self._seen, self.settings
        action = action if trusted else checked(action, seen.state.active_users, settings)
        outcome = self._play(
            truth, None if seen is truth else seen, action, next(self._draws.arrivals), self._flight, not truth.frame
        )
        sent, self._flight, self._past = outcome.sent, outcome.flight, outcome.past
        if not truth.frame:
            self._sensing.fly_by(self._flight.move_m)
        self._last = Step(
            scene=self.scene,
            truth=truth,
            find_cars=self._find_cars,
            seated=self._seated,
            action=sent.action,
            coefficients=sent.coefficients,
            direct=sent.direct,
            reflected=sent.reflected,
            service=sent.service,
            energy_j=outcome.energy_j,
            arrivals=outcome.arrivals,
            next_uav_xyz_m=self._flight.destination_m
            if truth.frame + 1 == settings.episode.frames
            else truth.uav_xyz_m,
            backlog_by_age=outcome.backlog_by_age,
            attitude=self._sensing.attitude,
        )
        return self._last

    def advance(self) -> Observation | None:
        """Go on to the next frame, and SUMO to the next slot if one ends. Returns None once the episode is over."""
        last, truth = self._last, self._truth
        if last.ends_episode:
            return None
        if not last.ends_slot:
            return self._observe(self._past | {"frame": truth.frame + 1})
        return self._begin_slot(
            slot=truth.slot + 1, last_vehicle_xyz_m=truth.vehicle_xyz_m, was_active=truth.active, **self._past
        )

    def _find_outcome(
        self,
        truth: Observation,
        seen: Observation | None,
        action: Action,
        arrivals: Tensor,
        flight: _Flight,
        flies: bool,
    ) -> _Outcome:
        settings, state = self.settings, truth.state
        action = make_feasible(action, state.active_users, settings)
        flight = self._fly(truth, action.move_m, flight.course) if flies else flight
        sent = transmit(truth, seen or truth, replace(action, move_m=flight.move_m), settings)
        energy_j = flight_energy_j(flight.move_m, settings, action.phases is not None)
        energy_j = energy_j if settings.episode.frames == 1 else energy_j / settings.episode.frames

        arrivals, left, by_age = arrivals * state.active_users, None, None
        if state.queue_by_age is not None:
            left = backlog_by_age(state.queue_by_age, sent.service.backlog)
            by_age = torch.cat([arrivals.unsqueeze(-1), left[..., :-1]], dim=-1)
        past = {
            "queue": sent.service.backlog + arrivals if by_age is None else by_age.sum(dim=-1),  # Eq. 33.
            "queue_by_age": by_age,
            "energy_used_j": truth.energy_used_j + energy_j,
            "last_beta": sent.action.beta,
            "last_power_w": sent.action.power_w,
        }
        return _Outcome(sent, flight, energy_j, arrivals, left, past)

    def _fly(self, truth: Observation, move_m: Tensor, course: Course | None) -> _Flight:
        if (mission := self.scene.mission) and course:
            destination_m, course = mission.fly(truth.uav_xyz_m, move_m, truth.slot, course)
        else:
            destination_m = self.scene.airspace.fly(truth.uav_xyz_m, move_m)
        return _Flight((destination_m - truth.uav_xyz_m)[:, : self.settings.move_size], destination_m, course)

    def _seats_by_slot(self, episodes: Sequence[Episode]) -> Iterator[tuple[Callable[[], Cars], Tensor, Tensor]]:
        distinct, rows = self.traffic.distinct(episodes)
        seating = Seating(episodes, rows, self.settings.vehicles, self.scene.device)
        for stretch in self.traffic.play(distinct):
            seated, xyz_m = seating.update(stretch)
            for slot in range(len(seated)):
                yield partial(stretch.__getitem__, (rows, slot)), seated[slot], xyz_m[slot]

    def _begin_slot(self, queue: Tensor, queue_by_age: Tensor | None, **past: Any) -> Observation:
        settings = self.settings
        self._find_cars, self._seated, car_xyz_m = next(self._slots)
        active, motion = self._seated.bool(), None
        if settings.channel.doppler:
            car_mps = torch.from_numpy(self._find_cars().velocities_of(self._seated.numpy(force=True)))
            motion = Motion(car_mps.to(active.device), *[self._flight.move_m / settings.episode.slot_s] * 2)
        bodies = self._find_cars() if settings.channel.vehicle_loss else None
        self._sensing.begin_slot(self._draws, self._flight.destination_m, car_xyz_m, active, motion, bodies)
        users = active[:, : settings.vehicles.users]
        self._of_slot = past
        by_age = None if queue_by_age is None else queue_by_age * users.unsqueeze(-1)
        return self._observe({"queue": queue * users, "queue_by_age": by_age})

    def _observe(self, of_frame: dict[str, Any]) -> Observation:
        self._truth, self._seen = self._sensing.observe(self._of_slot | of_frame)
        return self._seen
