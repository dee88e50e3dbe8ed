"""What pages and pictures say of limits, users and places."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from agents.classical.fixed import Beams
from agents.classical.planners import MaxWeight
from bridge.gui.labels import label_places
from startwin.pictures.flight import frame_painter
from startwin.playing.views import Viewer
from startwin.text.limits import Verdict
from tests.twins import steps_of
from twin.service.metrics import Estimate

BRIEF = {"episode": {"slots": 6, "warm_up_s": 20}}


def views_of(steps):
    viewer = Viewer(steps[0].scene)
    for step in steps:
        viewer.add(step)
        if step.ends_slot:
            yield from ((step, row, view) for row, view in enumerate(viewer.views()))


@pytest.mark.parametrize(
    ("mean", "half", "words"),
    [
        (0.7, 0.05, "kept"),
        (0.72, 0.05, "too close to call"),
        (0.8, 0.05, "too close to call"),
        (0.82, 0.05, "broken"),
        (0.76, 0, "kept"),
        (0.9, None, "over, in one episode"),
    ],
)
def test_a_limit_is_called_only_when_its_interval_is_on_one_side(mean, half, words):
    assert Verdict("sop", 0.76, Estimate(mean, half)).words == words


def test_the_terminal_gives_each_limit_and_its_verdict(cli):
    lines = cli("eval", "beams", "--episodes=3", "--traffic=recorded", "--set=limits.energy_j=5000").out.splitlines()
    assert [" ".join(line.split()) for line in lines if "Limit" in line] == [
        "Limit: Delay (slots) at most 12 kept",
        "Limit: SOP at most 0.76 too close to call",
        "Limit: Energy (J) at most 5000 broken",
    ]


def test_each_reason_is_what_the_twin_found():
    found = set()
    for step, row, view in (each for maker in (Beams, MaxWeight) for each in views_of(steps_of(maker, BRIEF))):
        for car in (car for car in view.cars if car.kind != "eavesdropper"):
            user, reason = (row, int(car.name[1:]) - 1), car.status.partition(":")[0]
            rate, secrecy, powered = (
                step.service.rate_bps[user],
                step.service.secrecy_bps[user],
                step.action.power_w[user] > 0,
            )
            holds = {
                "served in secret": secrecy >= 1e5,
                "not scheduled": not powered,
                "overheard": secrecy < 1e5 <= rate,
                "blocked": powered and rate < 1e5 and step.truth.blocked.direct[user],
            }
            assert [name for name, true in holds.items() if true] == [reason] * (reason in holds)
            found.add(reason)
        assert len(view.traffic_xy_m) == (step.cars.number[row] > 0).sum() - len(view.cars)
    assert found >= holds.keys()


def test_the_names_of_a_queue_of_cars_do_not_collide():
    *_, (_, _, view) = views_of(steps_of(Beams, BRIEF, 1))
    queued = replace(view, cars=[replace(car, xy_m=(490 - 7 * index, 495)) for index, car in enumerate(view.cars)])
    places = np.array(list(label_places(queued, 500, (0.04, 0.03)).values()))
    assert len(places) == 8
    assert all((np.abs(one - other) >= (20, 15)).any() for one, other in combinations(places, 2))
    assert (places < 510).all()


def test_a_picture_shows_the_panels_yaw_and_what_carries_it():
    *_, (step, _, view) = views_of(steps_of(Beams, BRIEF | {"surface.yaw_deg": 90, "surface.mount": "building"}, 1))
    assert view.platform.label == "Surface on a building"
    paint, spans = frame_painter(step.scene.site, view.platform, ""), []
    for yaw_deg in (0, view.platform.yaw_deg):
        pixels = paint(replace(view, links=[], platform=replace(view.platform, yaw_deg=yaw_deg)))[:, :630]
        spans.append(np.ptp(np.argwhere((pixels == (0, 114, 178)).all(axis=-1)), axis=0))
    assert spans[0][0] > 4 * spans[0][1]
    assert spans[1][1] > 4 * spans[1][0]
