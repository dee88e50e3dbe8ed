"""The twin: traffic, blockage, channels, queues and the UAV, stepped together over a batch of episodes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from bridge.episodes import Episode
from bridge.traffic.cars import Cars, Traffic
from bridge.traffic.seating import Seating
from startwin_core.tensors import tensor_record
from twin.channel.fading import Paths, draw_channels, estimate_channels
from twin.channel.propagation import gain_of
from twin.control.action import Action, checked, make_feasible
from twin.control.observation import Observation
from twin.control.transmission import transmit
from twin.draws import Draws
from twin.geometry.uav import flight_energy_j
from twin.radio.slot import Service, share_out
from twin.radio.surface import on_reflect_side
from twin.scene import Scene
from twin.service.queues import backlog_by_age, leaked_packets
from twin.service.reward import Scores, score


@tensor_record
class Step:
    """All that happened in one slot."""

    scene: Scene
    truth: Observation
    """The slot as it was, with the true channels."""
    cars: Cars
    """Every car in the service area, seated or not."""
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
    arrivals: Tensor
    next_uav_xyz_m: Tensor
    backlog_by_age: Tensor | None
    """[episodes, users, ages], if there is a deadline. Its last age expires."""
    attitude: Tensor | None = None
    """[episodes, 3]: the UAV's roll, pitch and yaw in radians, if it jitters."""

    @property
    def expired_packets(self) -> Tensor:
        """Without a deadline, those that still wait when the episode ends."""
        if self.backlog_by_age is not None:
            return self.backlog_by_age[..., -1]
        is_last = self.truth.slot + 1 == self.scene.settings.episode.slots
        return self.service.backlog + self.arrivals if is_last else torch.zeros_like(self.arrivals)

    @property
    def secret_packets(self) -> Tensor:
        return self.scores.secret_packets

    @property
    def leaked_packets(self) -> Tensor:
        return leaked_packets(self.truth.queue, self.service.rate_bps, self.secret_packets, self.scene.settings)

    @cached_property
    def scores(self) -> Scores:
        service, state = self.service, self.truth.state
        settings = self.scene.settings
        return score(service.rate_bps, service.leak_bps, state.queue, state.active_users, self.energy_j, settings)

    @cached_property
    def reward(self) -> Tensor:
        return self.scene.reward(self.scores, self.scene.settings)


class Twin:
    """Call `reset`, then `step` and `advance` for each slot."""

    def __init__(self, scene: Scene, traffic: Traffic) -> None:
        self.scene, self.traffic, self.settings = scene, traffic, scene.settings

    def reset(self, episodes: Sequence[Episode]) -> Observation:
        vehicles, device = self.settings.vehicles, self.scene.device
        self._slots = self._seats_by_slot(episodes)
        self._draws = Draws(episodes, self.settings, device)
        nothing = torch.zeros(len(episodes), vehicles.seats, 3, device=device)
        queue = nothing[:, : vehicles.users, 0]
        return self._observe(
            slot=0,
            uav_xyz_m=self.scene.uav_start_xyz_m.repeat(len(episodes), 1),
            queue=queue,
            queue_by_age=queue.new_zeros((*queue.shape, ages)) if (ages := self.settings.deadline_slots) else None,
            last_vehicle_xyz_m=nothing,
            was_active=nothing[..., 0] > 0,
            energy_used_j=queue[:, 0],
            last_beta=queue[:, 0] + 0.5,
            last_power_w=queue + self.settings.radio.power_w / vehicles.users,
        )

    def step(self, action: Action, trusted: bool = False) -> Step:
        """Apply an action to the present slot. A trusted one is not checked, which would make a GPU wait."""
        truth, settings = self._truth, self.settings
        state = truth.state
        action = action if trusted else checked(action, state.active_users, settings)
        action = make_feasible(action, state.active_users, settings)
        uav_xyz_m = self.scene.airspace.fly(truth.uav_xyz_m, action.move_m)
        move_m = (uav_xyz_m - truth.uav_xyz_m)[:, :2]
        sent = transmit(truth, self._seen, replace(action, move_m=move_m), settings)
        service = share_out(sent.reception, action.power_w / settings.radio.power_w, state.queue, settings)
        self._last = Step(
            scene=self.scene,
            truth=truth,
            cars=self._cars,
            seated=self._seated,
            action=sent.action,
            coefficients=sent.coefficients,
            direct=sent.direct,
            reflected=sent.reflected,
            service=service,
            energy_j=flight_energy_j(move_m, settings, action.phases is not None),
            arrivals=next(self._draws.arrivals) * state.active_users,
            next_uav_xyz_m=uav_xyz_m,
            backlog_by_age=None if state.queue_by_age is None else backlog_by_age(state.queue_by_age, service.backlog),
            attitude=self._attitude,
        )
        return self._last

    def advance(self) -> Observation | None:
        """Go on to the next slot, SUMO included. Returns None once the episode is over."""
        last = self._last
        if last.truth.slot + 1 == self.settings.episode.slots:
            return None
        if (by_age := last.backlog_by_age) is None:
            queue = last.service.backlog + last.arrivals  # Eq. 33.
        else:
            by_age = torch.cat([last.arrivals.unsqueeze(-1), by_age[..., :-1]], dim=-1)
            queue = by_age.sum(dim=-1)
        return self._observe(
            slot=last.truth.slot + 1,
            uav_xyz_m=last.next_uav_xyz_m,
            queue=queue,
            queue_by_age=by_age,
            last_vehicle_xyz_m=last.truth.vehicle_xyz_m,
            was_active=last.truth.active,
            energy_used_j=last.truth.energy_used_j + last.energy_j,
            last_beta=last.action.beta,
            last_power_w=last.action.power_w,
        )

    def _seats_by_slot(self, episodes: Sequence[Episode]) -> Iterator[tuple[Cars, Tensor, Tensor]]:
        seating, device = Seating(episodes, self.settings.vehicles), self.scene.device

        def slots_of(stretch: Cars) -> Iterator[tuple[Cars, Tensor, Tensor]]:
            seated, xyz_m = (torch.from_numpy(part).to(device) for part in seating.update(stretch))
            return ((stretch[:, slot], seated[slot], xyz_m[slot]) for slot in range(len(seated)))

        return chain.from_iterable(map(slots_of, self.traffic.play(episodes)))

    def _observe(self, uav_xyz_m: Tensor, queue: Tensor, queue_by_age: Tensor | None, **past: Any) -> Observation:
        settings, radio = self.settings, self.settings.radio
        self._cars, self._seated, car_xyz_m = next(self._slots)
        active = self._seated.bool()
        users = active[:, : settings.vehicles.users]
        paths = self.scene.paths(uav_xyz_m.unsqueeze(1), car_xyz_m)
        in_use = torch.cat([active, active.new_ones(len(active), 1), active], dim=1)
        mean_gain = paths.gain * in_use
        gain, scatter = self._shadowed(mean_gain, paths), next(self._draws.scatter)
        seen = truth = Observation(
            uav_xyz_m=uav_xyz_m,
            vehicle_xyz_m=car_xyz_m,
            active=active,
            reflect_side=on_reflect_side(paths, settings.surface).squeeze(1),
            blocked=paths.by_kind(paths.rays.blocked & in_use),
            channels=draw_channels(paths, gain, scatter, settings),
            queue=queue * users,
            queue_by_age=None if queue_by_age is None else queue_by_age * users.unsqueeze(-1),
            **past,
        )
        self._attitude = None
        if settings.uav.jitter_deg and settings.surface.flies:
            self._attitude = next(self._draws.jitter) * math.radians(settings.uav.jitter_deg)
            tilted = self.scene.tilted(paths, self._attitude)
            channels = draw_channels(tilted, self._shadowed(tilted.gain * in_use, paths), scatter, settings)
            truth = replace(seen, channels=channels, reflect_side=on_reflect_side(tilted, settings.surface).squeeze(1))
        if radio.csi_error:
            error = next(self._draws.estimation_error)
            seen = replace(seen, channels=estimate_channels(seen.channels, paths.by_kind(gain), error, radio.csi_error))
        seen = radio.knowledge.reveal(seen, paths, mean_gain, settings)
        if settings.needs_matrix:
            seen = seen.with_feed(settings)
            truth = replace(truth, feed=seen.feed, feed_gain=seen.feed_gain) if settings.hides_truth else seen
        self._truth, self._seen = truth, seen
        return seen

    def _shadowed(self, gain: Tensor, paths: Paths) -> Tensor:
        law = paths.propagation
        if law.shadowing_db is None or not self.settings.channel.shadowing:
            return gain
        return gain * gain_of(law.shadowing_db * self._draws.shadow_field.at(paths.rays, law.decorrelation_m))
