"""Each slot's radio, frame by frame: as it is, and as a controller sees it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bridge.traffic.cars import Cars
from startwin_core.graphs.graphed import Graphed
from startwin_core.tensors import tensor_record
from twin.channel.doppler import Waves, correlation
from twin.channel.fading import Links, Paths, Scatter, draw_channels, estimate_channels
from twin.channel.propagation import gain_of
from twin.channel.shadowing import ShadowField
from twin.channel.slot_channels import Motion, SlotChannels
from twin.channel.vehicles import boxes_of, vehicle_loss_db
from twin.control.knowledge import MapView, with_ageing
from twin.control.observation import Observation
from twin.draws import Draws
from twin.radio.surface import on_reflect_side
from twin.scene import Scene


class _Drawn(NamedTuple):
    """For one slot, where the settings call for each."""

    fading: Scatter | Waves
    jitter: Tensor | None
    shadow_field: ShadowField | None
    boxes: Tensor | None


@tensor_record
class _Slot:
    """What lasts through a slot."""

    true_side: Tensor
    seen_side: Tensor
    blocked: Links
    gain: Links | None
    """The links' means, where estimates are wrong or late."""
    on_map: MapView | None
    attitude: Tensor | None


class Sensing:
    """Call `begin_slot`, then `observe` for each frame."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._settings = scene, (settings := scene.settings)
        self._lag_s = settings.radio.csi_delay_ms / 1e3 * settings.channel.doppler
        self._jitters = bool(settings.uav.jitter_deg and settings.surface.flies)
        self._of_slot = Graphed(self._find_slot, not settings.channel.doppler)
        self._of_frame = Graphed(self._find_frame, settings.hides_truth or settings.needs_matrix)
        self._correlation: Links | None = None

    @property
    def attitude(self) -> Tensor | None:
        """[episodes, 3]: the UAV's roll, pitch and yaw in radians, if it jitters."""
        return self._slot.attitude

    def begin_slot(
        self,
        draws: Draws,
        uav_xyz_m: Tensor,
        car_xyz_m: Tensor,
        active: Tensor,
        motion: Motion | None,
        bodies: Cars | None,
    ) -> None:
        """`bodies` holds every car in the service area, if they block the links."""
        self._draws, self._motion = draws, motion
        drawn = _Drawn(
            fading=next(draws.waves) if motion else next(draws.scatter),
            jitter=next(draws.jitter) if self._jitters else None,
            shadow_field=draws.shadow_field if self._scene.has_shadowing else None,
            boxes=boxes_of(bodies, active.device) if bodies else None,
        )
        self._slot, true, self._level = self._of_slot(uav_xyz_m, car_xyz_m, active, drawn)
        self._true = self._frames(true, 0.0)
        self._seen = self._frames(self._level, self._lag_s) if self._lag_s or self._jitters else repeat(None)
        self._places: dict[str, Any] = {
            "uav_xyz_m": uav_xyz_m,
            "vehicle_xyz_m": car_xyz_m,
            "active": active,
            "blocked": self._slot.blocked,
            "reflect_side": self._slot.true_side,
            "velocity_mps": motion and motion.car_mps,
        }
        self._correlate()

    def fly_by(self, move_m: Tensor) -> None:
        """From the slot's start to its end."""
        if self._motion:
            self._motion.uav_mps = move_m / self._settings.episode.slot_s
            self._correlate()

    def observe(self, past: dict[str, Any]) -> tuple[Observation, Observation]:
        """The next frame as it is, and as it is seen. `past` holds the fields that the radio does not give."""
        truth = Observation(channels=next(self._true), **self._places, **past)
        error = next(self._draws.estimation_error) if self._settings.radio.csi_error else None
        truth, seen = self._of_frame(truth, next(self._seen), error, self._slot, self._correlation)
        return truth, seen or truth

    def _frames(self, channels: Links | SlotChannels, lag_s: float) -> Iterator[Links]:
        if isinstance(channels, Links):
            return repeat(channels)
        assert self._motion is not None
        return channels.frames(self._motion, lag_s)

    def _find_slot(
        self, uav_xyz_m: Tensor, car_xyz_m: Tensor, active: Tensor, drawn: _Drawn
    ) -> tuple[_Slot, Links | SlotChannels, Links | SlotChannels]:
        """With the true channels, and those of a level panel."""
        scene, settings = self._scene, self._settings
        paths = scene.paths(uav_xyz_m.unsqueeze(1), car_xyz_m)
        in_use = torch.cat([active, active.new_ones(len(active), 1), active], dim=1)
        mapped, off_map = paths.gain * in_use, self._unmapped_gain(paths, drawn)

        def channels_of(paths: Paths, gain: Tensor) -> tuple[Links | SlotChannels, Tensor]:
            side = on_reflect_side(paths, settings.surface).squeeze(1)
            if isinstance(drawn.fading, Waves):
                return SlotChannels(paths, gain, drawn.fading, settings), side
            return draw_channels(paths, gain, drawn.fading, settings), side

        true, true_side = level, seen_side = channels_of(paths, gain := mapped * off_map)
        attitude = None if drawn.jitter is None else drawn.jitter * math.radians(settings.uav.jitter_deg)
        if attitude is not None:
            tilted = scene.tilted(paths, attitude)
            true, true_side = channels_of(tilted, tilted.gain * in_use * off_map)
        slot = _Slot(
            true_side=true_side,
            seen_side=seen_side,
            blocked=paths.by_kind(paths.rays.blocked & in_use),
            gain=paths.by_kind(gain) if settings.radio.csi_error or self._lag_s else None,
            on_map=settings.radio.knowledge.read_map(paths, mapped, settings),
            attitude=attitude,
        )
        return slot, true, level

    def _find_frame(
        self, truth: Observation, level: Links | None, error: Scatter | None, slot: _Slot, correlation: Links | None
    ) -> tuple[Observation, Observation | None]:
        """The second is None where all is seen as it is."""
        settings, radio = self._settings, self._settings.radio
        seen = truth if level is None else replace(truth, reflect_side=slot.seen_side, channels=level)
        if error and slot.gain:
            seen = replace(seen, channels=estimate_channels(seen.channels, slot.gain, error, radio.csi_error))
        seen = radio.knowledge.reveal(seen, slot.on_map, settings)
        if correlation and slot.gain:
            seen = with_ageing(seen, correlation, slot.gain, settings)
        if settings.needs_matrix:
            seen = seen.with_feed(settings)
            truth = replace(truth, feed=seen.feed, feed_gain=seen.feed_gain) if settings.hides_truth else seen
        _ = seen.state  # Found once, for the controller and for the twin.
        return truth, None if seen is truth else seen

    def _correlate(self) -> None:
        if self._lag_s and (motion := self._motion) and isinstance(self._level, SlotChannels):
            paths = self._level.paths
            self._correlation = paths.by_kind(
                correlation(paths, motion.car_mps, motion.uav_mps, self._lag_s, self._settings)
            )

    def _unmapped_gain(self, paths: Paths, drawn: _Drawn) -> Tensor | float:
        """Of the vehicles in the way and of shadowing, which no map shows."""
        law, losses_db = paths.propagation, []
        if drawn.boxes is not None:
            losses_db.append(vehicle_loss_db(paths.rays, drawn.boxes, self._settings.radio.wavelength_m))
        if law.shadowing_db is not None and drawn.shadow_field:
            losses_db.append(law.shadowing_db * drawn.shadow_field.at(paths.rays, law.decorrelation_m))
        return gain_of(reduce(torch.add, losses_db)) if losses_db else 1.0
