import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

from agents.classical.fixed import Beams, NoSurface, RandomPhase
from bridge.episodes import episode_range
from startwin_core.errors import InputError
from sumo_networks.site import load_site
from tests.bridge.own_traffic import site_of
from tests.towns import Town
from tests.twins import Erratic, config_of, steps_of, tally_of, twin_of
from twin.channel.fading import draw_channels
from twin.control.controller import evaluate
from twin.environment import Twin
from twin.radio.coverage import coverage
from twin.scene import Scene
from twin.service.metrics import join


def test_line_of_sight_cascade_has_the_panels_phase_and_the_path_loss():
    steady = {"preset": "paper", "channel.feeder.clear.rician": 1e12, "channel.air.clear.rician": 1e12}
    truth = steps_of(NoSurface, steady, episodes=1)[0].truth
    to_bs, to_cars = torch.tensor([40.0, 235, 0]) - truth.uav_xyz_m[0], truth.vehicle_xyz_m[0] - truth.uav_xyz_m[0]
    direction = to_bs / to_bs.norm() + to_cars / to_cars.norm(dim=-1, keepdim=True)
    places = torch.tensor([[0.0, i, j] for i in range(8) for j in range(8)])
    amplitude = 1e-3 * to_bs.norm() ** -1.05 * to_cars.norm(dim=-1, keepdim=True) ** -1.1
    assert torch.allclose(
        truth.state.cascaded[0] / amplitude, torch.exp(1j * math.pi * (direction @ places.T)), atol=1e-3
    )
    assert truth.reflect_side[0].tolist() == (truth.vehicle_xyz_m[0, :, 0] <= 250).tolist()


def test_estimation_error_is_relative_and_leaves_the_true_channels_alone():
    seen = []

    class Watching(NoSurface):
        def act(self, observation):
            seen.append(observation.channels)
            return super().act(observation)

    exact, noisy = (
        steps_of(NoSurface, {"preset": "paper"}),
        steps_of(Watching, {"preset": "paper", "radio.csi_error": 0.1}),
    )
    true, estimated = (
        torch.stack([links.air for links in each]) for each in ([step.truth.channels for step in noisy], seen)
    )
    assert ((estimated - true).abs().square().mean(-1) / true.abs().square().mean(-1)).mean().sqrt() == pytest.approx(
        0.1, rel=0.02
    )
    assert all(
        torch.equal(one.truth.channels.air, other.truth.channels.air) for one, other in zip(exact, noisy, strict=True)
    )


def test_no_action_changes_traffic_fading_or_arrivals():
    for calm, wild in zip(steps_of(NoSurface), steps_of(Erratic), strict=True):
        assert torch.equal(calm.truth.vehicle_xyz_m, wild.truth.vehicle_xyz_m)
        assert torch.equal(calm.truth.channels.direct, wild.truth.channels.direct)
        assert torch.equal(calm.arrivals, wild.arrivals)


def test_an_episode_is_the_same_alone_and_in_a_batch():
    with twin_of({"radio.csi_error": 0.1}) as twin:
        together, alone = (
            evaluate(twin, RandomPhase(twin.scene), episode_range("test", 0, start, 4)) for start in (0, 3)
        )
    assert {name: values[3] for name, values in together.items()} == pytest.approx(
        {n: v[0] for n, v in alone.items()}, rel=1e-5
    )


@pytest.mark.parametrize("own", [False, True], ids=["a pool", "a scenario's windows"])
def test_episodes_that_share_a_trace_play_as_they_do_alone(own, grid_net, tmp_path):
    site = {"site": str(site_of(tmp_path, grid_net, options='<end value="200"/>').folder)} if own else {}
    episodes = episode_range("test", 0, 1, 8)
    with twin_of({"channel.vehicle_loss": True, "channel.doppler": True, "episode.frames": 2, **site}) as twin:
        twin = twin if own else Twin(twin.scene, twin.traffic.pooled(episodes[:3]))
        assert 1 < len(twin.traffic.distinct(episodes)[0]) <= 3
        together = evaluate(twin, Beams(twin.scene), episodes)
        alone = join([evaluate(twin, Beams(twin.scene), [episode]) for episode in episodes])
    for name in ("speed_mps", "secrecy_mbps"):
        assert together[name] == pytest.approx(alone[name], rel=1e-3)


def test_splits_share_no_traffic():
    first = [steps_of(NoSurface, episodes=1, split=split)[0].cars.xy_m for split in ("training", "validation", "test")]
    assert len({cars.tobytes() for cars in first}) == 3


def test_actions_are_made_feasible():
    class Greedy(Beams):
        def act(self, observation):
            action = super().act(observation)
            return replace(action, move_m=action.move_m + 500, beta=action.beta + 3, power_w=action.power_w + 9)

    steps = steps_of(Greedy)
    assert steps[0].action.move_m.norm(dim=-1).tolist() == pytest.approx([20] * 4, rel=1e-5)
    assert steps[-1].next_uav_xyz_m[0].tolist() == [500, 500, 80]
    assert steps[-1].energy_j.tolist() == pytest.approx([168.49] * 4)
    assert steps[0].action.power_w.sum(dim=-1).tolist() == pytest.approx([1] * 4)
    assert steps[0].action.beta.tolist() == [1] * 4


def test_an_action_that_is_not_finite_is_refused():
    class Broken(Beams):
        def act(self, observation):
            return replace(super().act(observation), beta=torch.full((4,), math.nan))

    with pytest.raises(InputError, match="beta must be finite"):
        steps_of(Broken)


def test_the_uav_never_enters_or_crosses_a_tall_building():
    site = load_site("intersection")
    scene = Scene(site, config_of({"uav.altitude_m": 20}).twin)
    towers = shapely.union_all(site.buildings.at_height(20).footprints)
    generator, uav = torch.Generator().manual_seed(0), scene.uav_start_xyz_m.expand(200, 3)
    heading = torch.randn(200, 2, generator=generator)
    for _ in range(60):
        heading += 0.5 * torch.randn(200, 2, generator=generator)
        uav, before = scene.airspace.fly(uav, 30 * heading), uav
        assert (
            shapely.distance(shapely.linestrings(torch.stack([before, uav], dim=1).numpy()[..., :2]), towers).min()
            > 1.5
        )
        assert (uav - before).norm(dim=-1).max() < 20.001
    assert (uav - scene.uav_start_xyz_m).norm(dim=-1).median() > 150


def test_the_uav_slides_around_a_tower_and_under_a_deck(tmp_path):
    town = Town()
    town.block(60, 5, 10, {"building": "yes", "height": "150"})
    town.block(150, 0, 30, {"building": "yes", "height": "207", "min_height": "193"})
    scene = Scene(town.build(tmp_path, uav_start="250m,250m"), config_of().twin)
    uav = scene.uav_start_xyz_m[None]
    for _ in range(16):
        uav = scene.airspace.fly(uav, torch.tensor([[20.0, 0]]))
    assert uav[0, 0] > 450


def test_a_start_inside_a_tower_is_refused(tmp_path):
    town = Town()
    town.block(60, 60, 10, {"building": "yes", "height": "150"})
    with pytest.raises(InputError, match="start inside a building"):
        Scene(town.build(tmp_path, uav_start="310m,310m"), config_of().twin)


def test_a_bs_inside_a_building_is_refused_unless_it_is_on_the_roof(tmp_path):
    town = Town()
    town.block(60, 60, 10, {"building": "yes", "height": "15"})
    site = town.build(tmp_path, bs="310m,310m")
    with pytest.raises(InputError, match="antenna is inside a building"):
        Scene(site, config_of().twin)
    assert Scene(site, config_of({"radio.bs_height_m": 18}).twin).bs_xyz_m.tolist() == [310, 310, 18]


def test_a_seat_goes_inactive_then_to_another_car_with_an_empty_queue(tmp_path):
    site = Town().build(tmp_path, size=300)
    steps = steps_of(NoSurface, {"site": str(site.folder), "radio.power_dbm": -30, "service.deadline_s": 0})
    seated, queue = (
        np.stack([getter(step)[:, :6] for step in steps]) for getter in (lambda s: s.seated, lambda s: s.truth.queue)
    )
    changed = seated[1:] != seated[:-1]
    assert changed.sum() > 10
    assert ((seated[1:] == 0) | (seated[:-1] == 0))[changed].all()
    assert (queue[1:][changed] == 0).all()
    carried = np.stack([step.service.backlog + step.arrivals for step in steps])[:-1]
    assert tally_of(steps)["dropped_packets"].sum() == pytest.approx(carried[changed].sum(), rel=1e-5)
    assert all((step.action.power_w[~step.truth.state.active_users] == 0).all() for step in steps)
    assert steps[-1].scores.mean(steps[-1].scores.delay_slots).tolist() == pytest.approx(
        (queue[-1].sum(1) / 2 / (seated[-1] > 0).sum(1)).tolist()
    )


def test_coverage_finds_the_beam_at_the_user():
    changes = {"preset": "paper", "vehicles.users": 1}
    step = steps_of(Beams, changes, episodes=1)[0]
    scene = Scene(load_site("intersection"), config_of(changes).twin)
    found = coverage(scene, step, torch.stack([step.truth.vehicle_xyz_m[0, 0, :2], torch.tensor([41.0, 236])]))
    received_dbm = 10 * math.log10(2 ** float(step.service.rate_bps / 1e7) - 1) - 94
    assert found.power_dbm[0] == pytest.approx(received_dbm, abs=1.5)
    assert found.power_dbm[0] > found.direct_power_dbm[0] + 10
    assert found.exposed[1] == 1  # Beside the BS, an eavesdropper hears everything.


def test_coverage_has_the_mean_power_of_the_line_of_sight_and_the_scatter():
    step = steps_of(Beams, {"preset": "paper", "channel.air.clear.rician": 1, "episode.slots": 1}, episodes=1)[0]
    scene, xy_m = step.scene, torch.rand(400, 2, generator=torch.Generator().manual_seed(0)) * 400 + 90
    paths = scene.paths(step.truth.uav_xyz_m[:, None], torch.nn.functional.pad(xy_m, (0, 1))[None])
    steady, gain = draw_channels(paths, paths.gain, None, scene.settings), paths.by_kind(paths.gain)
    fed = step.coefficients[0, (xy_m[:, 0] > 250).long()] * step.truth.channels.feeder
    powers = (steady.air[0].conj() * fed).sum(dim=-1).abs().square() + gain.air[0] / 2 * fed.abs().square().sum(dim=-1)
    errors_db = coverage(scene, step, xy_m).power_dbm - 30 - 10 * (powers + gain.direct[0]).log10()
    assert abs(errors_db.mean()) < 0.5
    assert errors_db.std() < 0.8
