"""Turning the steps of one episode into views."""

from collections import deque

import numpy as np
from torch import Tensor

from bridge.gui.view import TRAIL_SLOTS, Link, SeatedCar, View
from startwin.text.tables import METRICS, plus_minus
from twin.environment import Step
from twin.scene import Scene
from twin.service.metrics import Metrics, Tally, estimate

READINGS = {
    name: METRICS[name] for name in ("secure_delivery", "leaked_share", "delay_slots", "sop", "energy_j", "reward")
}


def opening_view(scene: Scene) -> View:
    x_m, y_m, _ = scene.uav_start_xyz_m.tolist()
    return View(0, [(x_m, y_m)], [], [], np.zeros((0, 2)), [], [], [("Slot", f"0 of {scene.settings.episode.slots}")])


class Viewer:
    """Call it with each step of a batch, for a view of each episode."""

    def __init__(self, scene: Scene) -> None:
        self._settings, self._bs = scene.settings, scene.site.info.bs_xy_m
        self._trail: deque[Tensor] = deque(maxlen=TRAIL_SLOTS)
        self.tally = Tally(scene)

    def __call__(self, step: Step) -> list[View]:
        self.tally.add(step)
        self._trail.append(step.truth.uav_xyz_m[:, :2])
        so_far = self.tally.means()
        return [self._view(step, row, so_far) for row in range(len(step.energy_j))]

    def _view(self, step: Step, row: int, so_far: Metrics) -> View:
        truth, settings, users = step.truth, self._settings, self._settings.vehicles.users
        trail = [tuple(xy_m[row].tolist()) for xy_m in self._trail]
        uav, secrecy_mbps = trail[-1], (step.service.secrecy_bps[row] / 1e6).tolist()
        has_surface = step.action.phases is not None
        cars, links = [], [Link("feeder", self._bs, uav, bool(truth.blocked.feeder[row]))] * has_surface
        for seat in truth.active[row].nonzero()[:, 0].tolist():
            xy_m = tuple(truth.vehicle_xyz_m[row, seat, :2].tolist())
            if seat >= users:
                cars.append(SeatedCar("eavesdropper", f"E{seat - users + 1}", xy_m))
                continue
            secure = secrecy_mbps[seat] >= settings.service.min_secrecy_mbps
            cars.append(SeatedCar("secure" if secure else "outage", f"U{seat + 1}", xy_m))
            links.append(Link("direct", self._bs, xy_m, bool(truth.blocked.direct[row, seat])))
            reflected, blocked = truth.reflect_side[row, seat], bool(truth.blocked.air[row, seat])
            if has_surface and settings.surface.protocol.best_amplitudes[0 if reflected else 1]:
                links.append(Link("reflected" if reflected else "transmitted", uav, xy_m, blocked))
        readings = [("Slot", f"{truth.slot + 1} of {settings.episode.slots}")]
        readings += [
            (metric.label.removesuffix(" (share)"), plus_minus(estimate(so_far[name][row, None]), metric.digits))
            for name, metric in READINGS.items()
        ]
        traffic_xy_m = step.cars.xy_m[row][step.cars.number[row] > 0]
        return View(truth.slot, trail, cars, links, traffic_xy_m, truth.queue[row].tolist(), secrecy_mbps, readings)
