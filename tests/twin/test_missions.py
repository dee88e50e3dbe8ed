"""An end point and altitude control, which the twin enforces on any controller."""

import numpy as np
import pytest
import shapely
import torch

import startwin
from agents.classical.fixed import Beams
from agents.classical.planners import FlyingBeams
from agents.policy import PolicyController
from agents.schemes import make_policy
from agents.settings import LearnerSettings
from startwin_core.errors import InputError
from sumo_networks.buildings import Buildings
from sumo_networks.site import load_site
from tests.twins import Erratic, config_of, steps_of
from twin.geometry.uav import propulsion_power_w
from twin.scene import Scene

BAND = {"uav.min_altitude_m": 8, "uav.max_altitude_m": 60}
BRIEF = {"episode.slots": 16, "episode.warm_up_s": 5, "surface.elements": 4}


def heading(*move_m):
    class Steady(Beams):
        def act(self, observation):
            action = super().act(observation)
            return startwin.Action([move_m] * len(action.beta), action.beta, None, action.power_w)

    return Steady


def scheme(name):
    return lambda scene: PolicyController(scene, make_policy(name, scene.settings, LearnerSettings(width=8)))


def flights_m(steps):
    """[episodes, slots + 1, 3]."""
    starts = [step.truth.uav_xyz_m for step in steps if not step.truth.frame]
    return torch.stack([*starts, steps[-1].next_uav_xyz_m], dim=1).double().numpy()


@pytest.mark.parametrize(
    "mission",
    [
        {"uav.end_m": "400m,120m"},
        {"uav.end_m": [400, 7], "uav.altitude_m": 8, "episode.slots": 24},
        {"uav.end_m": [380, 180, 30], "uav.altitude_m": 10, **BAND},
        {"uav.end_m": [250, 330], "uav.altitude_m": 30, **BAND, "preset": "v2x", "episode.frames": 2},
    ],
    ids=str,
)
def test_every_flight_ends_at_the_end_within_its_limits_and_outside_the_buildings(mission):
    for controller in (Erratic, heading(-30.0, 9.0), FlyingBeams, scheme("hcsac")):
        steps = steps_of(controller, BRIEF | mission, episodes=4)
        scene, flights = steps[0].scene, flights_m(steps)
        (low_m, high_m), moves_m = scene.settings.uav.altitudes_m, np.diff(flights, axis=1)
        assert (flights[:, -1] == scene.settings.end_xyz_m).all()
        assert np.linalg.norm(moves_m[..., :2], axis=-1).max() < 20.001
        assert np.abs(moves_m[..., 2]).max() < 5.001
        assert low_m <= flights[..., 2].min() <= flights[..., 2].max() <= high_m
        assert not scene.site.buildings.block(flights[:, :-1].reshape(-1, 3), flights[:, 1:].reshape(-1, 3)).any()


def test_a_move_is_bent_only_once_the_end_needs_it():
    """From (250, 250), eight slots west would leave 170 m for the other eight."""
    east_m = flights_m(steps_of(heading(-20.0, 0.0), BRIEF | {"uav.end_m": [260, 250]}, 1))[0, :, 0]
    assert east_m[:8].tolist() == list(range(250, 100, -20))
    assert np.diff(east_m[8:]) == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize("controller", [Beams, scheme("hcsac-fixed-path")])
def test_the_fixed_flights_go_straight_to_the_end(controller):
    flight = flights_m(steps_of(controller, BRIEF | {"uav.end_m": [410, 170]}, 1))[0]
    assert np.diff(flight, axis=0) == pytest.approx(np.tile([10, -5, 0], (16, 1)), abs=1e-3)


def test_a_flight_finds_its_way_out_of_a_cul_de_sac():
    site = load_site("intersection")
    pocket = shapely.box(200, 200, 300, 300) - shapely.box(190, 230, 280, 270)
    walled = type(site)(site.folder, site.info, Buildings.of([(pocket, 0, 99)]), site.lanes)
    settings = config_of({"uav.end_m": [330, 250], "episode.slots": 15}).twin
    scene = Scene(walled, settings.model_copy(update={"radio": settings.radio.model_copy(update={"bs_height_m": 120})}))
    place_m, course = scene.uav_start_xyz_m[None], scene.mission.begin(1)
    for slot in range(15):
        before_m, (place_m, course) = place_m, scene.mission.fly(place_m, torch.tensor([[20.0, 0]]), slot, course)
        assert not walled.buildings.block(before_m.double().numpy(), place_m.double().numpy()).any()
        assert (place_m - before_m).norm() < 20.001
    assert place_m.tolist() == [[330, 250, 80]]
    for shape, slots, message in (
        (pocket, 9, "out of reach"),
        (pocket | shapely.box(190, 200, 200, 300), 99, "No way"),
    ):
        closed = type(site)(site.folder, site.info, Buildings.of([(shape, 0, 99)]), site.lanes)
        with pytest.raises(InputError, match=message):
            Scene(closed, config_of({"uav.end_m": [330, 250], "episode.slots": slots, "radio.bs_height_m": 120}).twin)


def test_a_climb_costs_its_weight_times_its_height_and_a_descent_nothing():
    changes = BRIEF | {"uav.altitude_m": 48, "uav.payload_kg": 1, "episode.slots": 4, **BAND}
    up, down = (steps_of(heading(0.0, 0.0, climb_m), changes, 1) for climb_m in (9.0, -9.0))
    hover_j = propulsion_power_w(torch.zeros(()), up[0].scene.settings.uav).item()
    assert flights_m(up)[0, :, 2].tolist() == [48, 53, 58, 60, 60]
    assert [step.energy_j.item() - hover_j for step in up] == pytest.approx([29.81 * m for m in (5, 5, 2, 0)], abs=0.01)
    assert [step.energy_j.item() for step in down] == pytest.approx([hover_j] * 4)


def test_a_descent_stops_short_of_a_roof():
    site = load_site("intersection")
    scene = Scene(site, config_of(BAND | {"uav.altitude_m": 40}).twin)
    tallest = site.buildings.top_m.argmax()
    place_m = torch.tensor([*site.buildings.footprints[tallest].centroid.coords[0], 40])
    for _ in range(9):
        place_m = scene.airspace.fly(place_m, torch.tensor([0.0, 0, -5]))
    assert 2 <= place_m[2] - site.buildings.top_m[tallest] < 7


@pytest.mark.parametrize("controller", [FlyingBeams, scheme("hcsac")])
def test_planners_come_down_from_a_useless_height(controller):
    changes = BRIEF | {"uav.altitude_m": 300, "uav.min_altitude_m": 100, "surface.elements": 256}
    assert np.median(flights_m(steps_of(controller, changes))[:, -1, 2]) < 270


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"uav.end_m": [0, 0], "episode.slots": 17}, "takes 18 slots"),
        ({"uav.end_m": [250, 250, 60], "uav.altitude_m": 10, "episode.slots": 9, **BAND}, "takes 10 slots"),
        ({"uav.end_m": [600, 0]}, "service area"),
        ({"uav.end_m": [300, 300], "uav.altitude_m": 6}, "end inside a building"),
        ({"uav.end_m": [300, 300, 50]}, "must lie between"),
        ({"uav.min_altitude_m": 90}, "must lie between"),
        ({"uav.max_climb_mps": 3}, "would change nothing"),
        ({}, "a climb needs"),
    ],
)
def test_what_cannot_be_flown_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        startwin.evaluate(heading(0.0, 0.0, 1.0), 1, settings=changes)
