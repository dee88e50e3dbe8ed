"""One slot's radio, frame by frame: as it is, and as a controller sees it."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from bridge.traffic.cars import Cars
from twin.channel.doppler import correlation
from twin.channel.fading import Paths, estimate_channels
from twin.channel.propagation import gain_of
from twin.channel.slot_channels import Motion, SlotChannels
from twin.channel.vehicles import boxes_of, vehicle_loss_db
from twin.control.knowledge import MapView, with_ageing
from twin.control.observation import Observation
from twin.draws import Draws
from twin.radio.surface import on_reflect_side
from twin.scene import Scene


class Sensing:
    def __init__(
        self,
        scene: Scene,
        draws: Draws,
        uav_xyz_m: Tensor,
        car_xyz_m: Tensor,
        active: Tensor,
        motion: Motion | None,
        cars: Cars,
    ) -> None:
        settings = self._settings = scene.settings
        self._draws, self._motion, lag_s = draws, motion, settings.radio.csi_delay_ms / 1e3 * bool(motion)
        paths = scene.paths(uav_xyz_m.unsqueeze(1), car_xyz_m)
        in_use = torch.cat([active, active.new_ones(len(active), 1), active], dim=1)
        self._on_map = MapView(paths, paths.gain * in_use, settings)
        fading = next(draws.waves) if motion else next(draws.scatter)
        off_map = self._unmapped_gain(paths, cars)
        true = self._level = SlotChannels(paths, self._on_map.gain * off_map, fading, settings)
        self.attitude = None
        """[episodes, 3]: the UAV's roll, pitch and yaw in radians, if it jitters."""
        if settings.uav.jitter_deg and settings.surface.flies:
            self.attitude = next(draws.jitter) * math.radians(settings.uav.jitter_deg)
            tilted = scene.tilted(paths, self.attitude)
            true = SlotChannels(tilted, tilted.gain * in_use * off_map, fading, settings)
        self._true, self._lag_s = true.frames(motion), lag_s
        self._seen = self._level.frames(motion, lag_s) if lag_s or true is not self._level else None
        self._true_side = on_reflect_side(true.paths, settings.surface).squeeze(1)
        self._seen_side = (
            self._true_side if true is self._level else on_reflect_side(paths, settings.surface).squeeze(1)
        )
        self._places: dict[str, Any] = {
            "uav_xyz_m": uav_xyz_m,
            "vehicle_xyz_m": car_xyz_m,
            "active": active,
            "blocked": paths.by_kind(paths.rays.blocked & in_use),
            "velocity_mps": motion and motion.car_mps,
        }
        self._correlate()

    def fly_at(self, uav_mps: Tensor) -> None:
        """From the slot's start."""
        if self._motion:
            self._motion.uav_mps = uav_mps
            self._correlate()

    def observe(self, past: dict[str, Any]) -> tuple[Observation, Observation]:
        """The next frame as it is, and as it is seen. `past` holds the fields that the radio does not give."""
        settings, radio, paths = self._settings, self._settings.radio, self._level.paths
        seen = truth = Observation(reflect_side=self._true_side, channels=next(self._true), **self._places, **past)
        if self._seen:
            seen = replace(truth, reflect_side=self._seen_side, channels=next(self._seen))
        if radio.csi_error:
            error, gain = next(self._draws.estimation_error), paths.by_kind(self._level.gain)
            seen = replace(seen, channels=estimate_channels(seen.channels, gain, error, radio.csi_error))
        seen = radio.knowledge.reveal(seen, self._on_map)
        if self._lag_s:
            seen = with_ageing(seen, self._correlation, paths.by_kind(self._level.gain), settings)
        if not settings.needs_matrix:
            return truth, seen
        seen = seen.with_feed(settings)
        return replace(truth, feed=seen.feed, feed_gain=seen.feed_gain) if settings.hides_truth else seen, seen

    def _correlate(self) -> None:
        if self._lag_s and (motion := self._motion):
            paths = self._level.paths
            self._correlation = paths.by_kind(
                correlation(paths, motion.car_mps, motion.uav_mps, self._lag_s, self._settings)
            )

    def _unmapped_gain(self, paths: Paths, cars: Cars) -> Tensor | float:
        """Of the vehicles in the way and of shadowing, which no map shows."""
        law, settings, losses_db = paths.propagation, self._settings, []
        if settings.channel.vehicle_loss:
            boxes = boxes_of(cars, paths.gain.device)
            losses_db.append(vehicle_loss_db(paths.rays, boxes, settings.radio.wavelength_m))
        if law.shadowing_db is not None and settings.channel.shadowing:
            losses_db.append(law.shadowing_db * self._draws.shadow_field.at(paths.rays, law.decorrelation_m))
        return gain_of(reduce(torch.add, losses_db)) if losses_db else 1.0
