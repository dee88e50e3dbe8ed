"""The standard laws against published values, and the twin against those laws."""

import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

from agents.classical.fixed import Beams, NoSurface
from bridge.episodes import episode_range
from startwin_core.tensors import squared_magnitude
from sumo_networks.site import load_site
from tests.twins import config_of, steps_of
from twin.channel.propagation import element_gain, free_space_loss_db, gain_of
from twin.channel.standard_law import aerial_loss_db, ground_loss_db
from twin.draws import Draws
from twin.scene import Scene

STANDARD = {"preset": "3gpp", "surface.elements": 16}


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def paths_of(changes, surface, cars):
    scene = Scene(load_site("intersection"), config_of(STANDARD | changes).twin)
    return scene.paths(torch.tensor([[surface]], dtype=torch.float32), torch.tensor([cars], dtype=torch.float32))


def decibels(gain):
    return 10 * gain.log10()


@pytest.mark.parametrize(
    ("law", "height_m", "blocked", "expected"),
    [
        ("umi", 10, False, [69.8591, 88.4122, 119.3114, 147.2696]),
        ("umi", 10, True, [76.7563, 107.9432, 143.1886, 167.8617]),
        ("uma", 25, False, [72.9380, 86.2362, 109.7252, 137.6794]),
        ("uma", 25, True, [82.5131, 106.1356, 144.7641, 172.0753]),
    ],
)
def test_ground_losses_are_those_of_ns3(law, height_m, blocked, expected):
    loss_db = ground_loss_db(
        law, tensor([10, 100, 1000, 5000]), tensor(height_m), tensor(1.5), torch.tensor(blocked), 5
    )
    assert loss_db.tolist() == pytest.approx(expected, abs=0.01)


def test_aerial_losses():
    assert aerial_loss_db(tensor(200), tensor(50), torch.tensor(False), 2) == pytest.approx(86.17, abs=0.01)
    loss_db = aerial_loss_db(tensor([[100], [300]]).hypot(tensor(70)), tensor(80), torch.tensor([False, True]), 5.9)
    assert loss_db.flatten().tolist() == pytest.approx([90.7583, 107.7785, 99.3211, 119.3317], abs=1e-3)


def test_an_aligned_surface_of_true_area():
    carrier_ghz = 0.299792458 / 0.05
    hop = gain_of(free_space_loss_db(tensor(2600).sqrt(), carrier_ghz)) * element_gain(tensor(1))
    assert decibels(200**2 * hop**2) == pytest.approx(-108.345, abs=1e-3)


@pytest.mark.parametrize(("carrier_ghz", "surface_db", "direct_db"), [(5.9, -134, -120), (2, -115, -110)])
def test_the_papers_surface_barely_helps(carrier_ghz, surface_db, direct_db):
    """The UAV is midway on a 200 m link. The figures for the surface are of free space, before the cosines."""
    hops_m = tensor([70, 78.5]).hypot(tensor(100))
    hops = gain_of(free_space_loss_db(hops_m, carrier_ghz)) * element_gain(tensor(1))
    assert decibels(64**2 * hops.prod()) == pytest.approx(surface_db, abs=0.6)
    direct = ground_loss_db("umi", tensor(200), tensor(10), tensor(1.5), torch.tensor(True), carrier_ghz)
    assert -direct == pytest.approx(direct_db, abs=0.6)


def test_the_preset_uses_each_law_and_the_cosine_pattern():
    paths = paths_of({}, (140, 235, 80), [(140, 245, 1.5), (250, 400, 1.5)])
    gain, blocked, law = paths.by_kind(paths.gain), paths.by_kind(paths.rays.blocked), paths.propagation
    assert (blocked.direct.tolist(), blocked.feeder.tolist()) == ([[False, True]], [False])
    assert decibels(gain.feeder) == pytest.approx(
        -90.7583 + 10 * math.log10(math.pi * 100 / math.hypot(100, 70)), abs=1e-3
    )
    assert decibels(gain.direct[0, 0]) == pytest.approx(
        -32.4 - 21 * math.log10(100.858) - 20 * math.log10(5.9), abs=1e-3
    )
    assert gain.air[0, 0] == 0  # The car lies in the panel's plane.
    assert decibels(law.rician[0, :2]).tolist() == pytest.approx([9, -math.inf])
    assert law.shadowing_db[0, :3].tolist() == pytest.approx([4, 7.82, 5 * math.exp(-0.8)])
    turned = paths_of({"surface.yaw_deg": 60}, (140, 235, 80), [(140, 245, 1.5)])
    assert turned.by_kind(turned.gain).feeder / gain.feeder == pytest.approx(0.5)
    assert config_of({"preset": "3gpp"}).surface.elements == 1024


def test_a_low_surface_is_the_terminal_of_its_feeder():
    """A building of 26 m stands between the two."""
    paths = paths_of({}, (40, 335, 20), [(40, 340, 1.5)])
    assert paths.by_kind(paths.rays.blocked).feeder.item()
    assert paths.by_kind(paths.propagation.loss_db).feeder.item() == pytest.approx(103.95, abs=0.01)


def test_wall_loss_adds_to_free_space_and_heeds_heights():
    """Due south of the BS, the ray passes through 64 m of a building that is 10 m tall."""
    cars = [(40, 160, 1.5), (140, 245, 1.5)]
    walled, plain = (paths_of({"channel.wall_loss": on}, (250, 250, 80), cars) for on in (True, False))
    distance_m = math.hypot(75, 8.5)
    expected = free_space_loss_db(tensor(distance_m), 5.9) + 2 * 9 + 0.4 * 64 * distance_m / 75
    assert -decibels(walled.gain[0, 0]) == pytest.approx(float(expected), abs=0.01)
    assert walled.gain[0, 1] == plain.gain[0, 1]
    higher = paths_of({"channel.wall_loss": True, "radio.bs_height_m": 40}, (250, 250, 80), cars)
    assert decibels(higher.gain[0, 0]) > decibels(walled.gain[0, 0]) + 15


@pytest.mark.parametrize(
    ("law", "blocked", "deviation_db", "distance_m"),
    [("umi", False, 4, 10), ("umi", True, 7.82, 13), ("uma", False, 4, 37), ("uma", True, 6, 50)],
)
def test_shadowing_decorrelates_exponentially(law, blocked, deviation_db, distance_m):
    moves_m, count = [0, 0.3 * distance_m, distance_m, 2 * distance_m], 4000
    scene = Scene(load_site("intersection"), config_of(STANDARD | {"channel.law": law}).twin)
    cars = torch.tensor([[(300 + move_m, 450 if blocked else 240, 1.5) for move_m in moves_m]])
    paths = scene.paths(scene.uav_start_xyz_m.expand(count, 1, 3), cars.expand(count, -1, -1))
    field = Draws(episode_range("test", 0, 0, count), scene.settings, scene.device).shadow_field
    shadow_db = (paths.propagation.shadowing_db * field.at(paths.rays, paths.propagation.decorrelation_m))[:, :4]
    assert shadow_db.std() == pytest.approx(deviation_db, rel=0.03)
    expected = [math.exp(-move_m / distance_m) for move_m in moves_m]
    assert shadow_db.T.corrcoef()[0].tolist() == pytest.approx(expected, abs=0.04)


def test_the_twin_shadows_its_links_whatever_the_batch():
    def direct_db(changes, episodes=48):
        steps = steps_of(NoSurface, STANDARD | changes, episodes)
        parts = [(decibels(squared_magnitude(step.truth.channels.direct)), step.truth.blocked.direct) for step in steps]
        return [torch.stack(part) for part in zip(*parts, strict=True)]

    (shadowed, blocked), (plain, _) = direct_db({}), direct_db({"channel.shadowing": False})
    assert (shadowed - plain)[blocked].std() == pytest.approx(7.82, rel=0.1)
    assert torch.allclose(direct_db({}, episodes=1)[0], shadowed[:, :1], atol=0.01)


def test_yaw_turns_the_sides_and_the_panels_phases():
    steady = {"preset": "paper", "channel.feeder.clear.rician": 1e12, "channel.air.clear.rician": 1e12}
    truth = steps_of(NoSurface, steady | {"surface.yaw_deg": 90}, episodes=1)[0].truth
    assert truth.reflect_side[0].tolist() == (truth.vehicle_xyz_m[0, :, 1] < 250).tolist()
    to_bs = torch.nn.functional.normalize(torch.tensor([-210.0, -15, -80]), dim=0)
    assert (truth.channels.feeder[0, 8] / truth.channels.feeder[0, 0]).angle() == pytest.approx(
        -math.pi * float(to_bs[0]), abs=1e-3
    )


def test_a_surface_on_a_building_stays_on_its_roof_and_takes_no_energy():
    class Restless(Beams):
        def act(self, observation):
            action = super().act(observation)
            action.move_m.add_(20)
            return action

    steps = steps_of(Restless, {"surface.mount": "building"})
    place_m = steps[0].truth.uav_xyz_m[0]
    assert torch.equal(steps[-1].next_uav_xyz_m[0], place_m)
    assert place_m[2] - 2 in steps[0].scene.site.buildings.top_m.tolist()
    assert not steps[0].truth.blocked.feeder.any()
    assert all((step.energy_j == 0).all() for step in steps)


def test_a_roof_is_chosen_where_a_lane_has_no_length():
    site, settings = load_site("intersection"), config_of({"surface.mount": "building"}).twin
    stubby = replace(site, lanes=np.append(site.lanes, shapely.LineString([(9, 9), (9, 9)])))
    assert torch.equal(Scene(stubby, settings).uav_start_xyz_m, Scene(site, settings).uav_start_xyz_m)
