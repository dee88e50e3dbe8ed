"""Turning the steps of one episode into views."""

from collections import deque

import numpy as np
from torch import Tensor

from bridge.gui.view import TRAIL_SLOTS, Link, Platform, Reading, SeatedCar, View
from startwin.playing.reasons import SlotTotals, describe_links, judge, totals_of
from startwin.text.tables import label_of, plus_minus, summary
from twin.environment import Step
from twin.scene import Scene
from twin.service.metrics import Metrics, Tally, estimate

READINGS = ("secure_delivery", "leaked_share", "delay_slots", "sop", "energy_j", "reward")
_OVER = {
    "secure_delivery": "share of the packets so far",
    "leaked_share": "share of the packets so far",
    "delay_p99_ms": "of the packets so far",
    "energy_j": "total so far",
}


def platform_of(scene: Scene) -> Platform:
    surface, end_m = scene.settings.surface, scene.settings.end_xyz_m
    return Platform(surface.flies, surface.yaw_deg, (end_m[0], end_m[1]) if end_m else None)


def opening_view(scene: Scene) -> View:
    x_m, y_m, z_m = scene.uav_start_xyz_m.tolist()
    readings = [Reading("Slot", f"0 of {scene.settings.episode.slots}")]
    return View(
        0, [(x_m, y_m)], [], [], np.zeros((0, 2)), [], [], readings, scene.site.info.bs_xy_m, platform_of(scene), z_m
    )


class Viewer:
    """`add` each step of a batch, and ask for `views`: one of each episode's present slot, as far as it is played."""

    def __init__(self, scene: Scene) -> None:
        self._settings, self._bs = scene.settings, scene.site.info.bs_xy_m
        self._trail: deque[Tensor] = deque(maxlen=TRAIL_SLOTS)
        self._platform = platform_of(scene)
        self.tally = Tally(scene)

    def add(self, step: Step) -> None:
        self.tally.add(step)
        found = totals_of(step)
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
        uav, totals = trail[-1], [SlotTotals(*each) for each in self._of_slot[:, row].T.tolist()]
        has_surface, feeder_blocked = step.action.phases is not None, bool(truth.blocked.feeder[row])
        direct_gains = truth.state.array_gain[row].tolist()
        cars, links = [], [Link("feeder", self._bs, uav, feeder_blocked)] * has_surface
        for seat in truth.active[row].nonzero()[:, 0].tolist():
            xy_m, reflected = tuple(truth.vehicle_xyz_m[row, seat, :2].tolist()), truth.reflect_side[row, seat]
            direct_blocked, air_blocked = bool(truth.blocked.direct[row, seat]), bool(truth.blocked.air[row, seat])
            is_lit = has_surface and settings.surface.protocol.best_amplitudes[0 if reflected else 1] > 0
            about = describe_links(direct_blocked, (air_blocked or feeder_blocked) if is_lit else None)
            if seat >= users:
                cars.append(SeatedCar("eavesdropper", f"E{seat - users + 1}", xy_m, "eavesdropper", about))
                continue
            about += " An eavesdropper hears the BS better." * (
                direct_gains[seat] < max(direct_gains[users:], default=0)
            )
            secure, status = judge(totals[seat], direct_blocked, settings)
            cars.append(SeatedCar("secure" if secure else "outage", f"U{seat + 1}", xy_m, status, about))
            links.append(Link("direct", self._bs, xy_m, direct_blocked))
            if is_lit:
                links.append(Link("reflected" if reflected else "transmitted", uav, xy_m, air_blocked))
        height_m = float(truth.uav_xyz_m[row, 2])
        readings = [Reading("Slot", f"{truth.slot + 1} of {settings.episode.slots}")]
        readings += [Reading("Altitude (m)", f"{height_m:.0f}")] * settings.controls_altitude
        for name, metric in summary(READINGS, settings).items():
            label, value = label_of(name, settings), plus_minus(estimate(so_far[name][row, None]), metric.digits)
            readings.append(Reading(label.removesuffix(" (share)"), value, _OVER.get(name, "mean so far")))
        others = (step.cars.number[row] > 0) & ~np.isin(step.cars.number[row], step.seated[row].numpy(force=True))
        secrecy_mbps = [each.secrecy_mbps for each in totals]
        return View(
            truth.slot,
            trail,
            cars,
            links,
            step.cars.xy_m[row][others],
            truth.queue[row].tolist(),
            secrecy_mbps,
            readings,
            self._bs,
            self._platform,
            height_m,
        )
