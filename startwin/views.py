"""Turning the steps of one episode into views."""

from collections import deque

from bridge.view import TRAIL_SLOTS, Link, Point, SeatedCar, View
from startwin.tables import METRICS, plus_minus
from twin.environment import Step
from twin.metrics import Tally, estimate
from twin.scene import Scene


class Viewer:
    """Call it with each step of an episode that is played alone."""

    def __init__(self, scene: Scene) -> None:
        self._settings, self._bs = scene.settings, scene.site.info.bs_xy_m
        self._trail: deque[Point] = deque(maxlen=TRAIL_SLOTS)
        self.tally = Tally(scene.settings)

    def __call__(self, step: Step) -> View:
        truth, settings, users = step.truth, self._settings, self._settings.vehicles.users
        self.tally.add(step)
        self._trail.append(uav := tuple(truth.uav_xyz_m[0, :2].tolist()))
        secrecy_mbps = (step.service.secrecy_bps[0] / 1e6).tolist()
        has_surface = step.action.phases is not None
        cars, links = [], [Link("feeder", self._bs, uav, bool(truth.blocked.feeder[0]))] * has_surface
        for seat in truth.active[0].nonzero()[:, 0].tolist():
            xy_m = tuple(truth.vehicle_xyz_m[0, seat, :2].tolist())
            if seat >= users:
                cars.append(SeatedCar("eavesdropper", f"E{seat - users + 1}", xy_m))
                continue
            secure = secrecy_mbps[seat] >= settings.service.min_secrecy_mbps
            cars.append(SeatedCar("secure" if secure else "outage", f"U{seat + 1}", xy_m))
            links.append(Link("direct", self._bs, xy_m, bool(truth.blocked.direct[0, seat])))
            if has_surface:
                reflected = truth.reflect_side[0, seat]
                links.append(
                    Link("reflected" if reflected else "transmitted", uav, xy_m, bool(truth.blocked.air[0, seat]))
                )
        so_far = self.tally.metrics()
        readings = [("Slot", f"{truth.slot + 1} of {settings.episode.slots}")]
        readings += [
            (metric.label, plus_minus(estimate(so_far[name]), metric.digits))
            for name, metric in METRICS.items()
            if name != "dropped_packets"
        ]
        traffic_xy_m = step.cars.xy_m[0][step.cars.number[0] > 0]
        return View(
            truth.slot, list(self._trail), cars, links, traffic_xy_m, truth.queue[0].tolist(), secrecy_mbps, readings
        )
