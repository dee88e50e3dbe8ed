"""Turning the steps of one episode into views."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from bridge.gui.view import TRAIL_SLOTS, Link, SeatedCar, View
from startwin.text.tables import label_of, plus_minus, summary
from twin.environment import Step
from twin.scene import Scene
from twin.service.metrics import Metrics, Tally, estimate
from twin.service.packets import WHOLE

READINGS = ("secure_delivery", "leaked_share", "delay_slots", "sop", "energy_j", "reward")


def opening_view(scene: Scene) -> View:
    x_m, y_m, _ = scene.uav_start_xyz_m.tolist()
    return View(0, [(x_m, y_m)], [], [], np.zeros((0, 2)), [], [], [("Slot", f"0 of {scene.settings.episode.slots}")])


class Viewer:
    """`add` each step of a batch, and ask for `views`: one of each episode's present slot, as far as it is played."""

    def __init__(self, scene: Scene) -> None:
        self._settings, self._bs = scene.settings, scene.site.info.bs_xy_m
        self._trail: deque[Tensor] = deque(maxlen=TRAIL_SLOTS)
        self.tally = Tally(scene)

    def add(self, step: Step) -> None:
        self.tally.add(step)
        served = step.action.power_w > 0 if self._settings.episode.frames == 1 else step.truth.queue > 0
        found = torch.stack([step.service.secrecy_bps * served, served, step.leaked_packets + step.expired_packets])
        if step.truth.frame:
            self._of_slot: Tensor = self._of_slot + found
        else:
            self._trail.append(step.truth.uav_xyz_m[:, :2])
            self._of_slot = found
        self._step = step

    def views(self) -> list[View]:
        so_far = self.tally.metrics() if self._settings.has_short_frames else self.tally.means()
        return [self._view(self._step, row, so_far) for row in range(len(self._step.energy_j))]

    def _view(self, step: Step, row: int, so_far: Metrics) -> View:
        truth, settings, users = step.truth, self._settings, self._settings.vehicles.users
        trail = [tuple(xy_m[row].tolist()) for xy_m in self._trail]
        uav, (secrecy_bps, served, lost) = trail[-1], self._of_slot[:, row]
        secrecy_mbps = (secrecy_bps / served.clamp(min=1) / 1e6).tolist()
        has_surface = step.action.phases is not None
        cars, links = [], [Link("feeder", self._bs, uav, bool(truth.blocked.feeder[row]))] * has_surface
        for seat in truth.active[row].nonzero()[:, 0].tolist():
            xy_m = tuple(truth.vehicle_xyz_m[row, seat, :2].tolist())
            if seat >= users:
                cars.append(SeatedCar("eavesdropper", f"E{seat - users + 1}", xy_m))
                continue
            if settings.episode.frames > 1:  # Most frames find no packet to send.
                secure = bool(lost[seat] < WHOLE)
            else:
                secure = secrecy_mbps[seat] >= settings.service.min_secrecy_mbps
            cars.append(SeatedCar("secure" if secure else "outage", f"U{seat + 1}", xy_m))
            links.append(Link("direct", self._bs, xy_m, bool(truth.blocked.direct[row, seat])))
            reflected, blocked = truth.reflect_side[row, seat], bool(truth.blocked.air[row, seat])
            if has_surface and settings.surface.protocol.best_amplitudes[0 if reflected else 1]:
                links.append(Link("reflected" if reflected else "transmitted", uav, xy_m, blocked))
        readings = [("Slot", f"{truth.slot + 1} of {settings.episode.slots}")]
        readings += [
            (
                label_of(name, settings).removesuffix(" (share)"),
                plus_minus(estimate(so_far[name][row, None]), metric.digits),
            )
            for name, metric in summary(READINGS, settings).items()
        ]
        traffic_xy_m = step.cars.xy_m[row][step.cars.number[row] > 0]
        return View(truth.slot, trail, cars, links, traffic_xy_m, truth.queue[row].tolist(), secrecy_mbps, readings)
