"""Against real SUMO."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from agents.classical.fixed import Beams
from bridge.episodes import Episode
from bridge.live.sumo import Sumo
from bridge.traffic.cars import Cars
from startwin_core.errors import SumoError
from startwin_core.storage import cache_folder
from sumo_networks.intersection import build_intersection
from sumo_networks.programs import explain
from sumo_networks.site import load_site
from tests.towns import make_scenario
from tests.twins import means_of, twin_of

EPISODE = Episode("test", 3, 1)


def trace(traffic, episode=EPISODE):
    return Cars.stack([cars[0, slot] for cars in traffic.play([episode]) for slot in range(cars.number.shape[1])])


def test_libsumo_traci_and_the_recording_give_the_same_cars():
    episodes = [Episode("test", 0, 0), EPISODE, Episode("test", 0, 0)]  # What ran before must not matter.
    for backend in ("libsumo", "traci"):
        with twin_of() as recorded, twin_of(traffic="live", sumo=Sumo(backend)) as twin:
            for episode in episodes:
                expected, live = trace(recorded.traffic, episode), trace(twin.traffic, episode)
                assert np.array_equal(live.number, expected.number)
                assert np.array_equal(live.xy_m, expected.xy_m)


def test_two_live_simulations_do_not_disturb_one_another():
    with twin_of(traffic="live") as one, twin_of(traffic="live") as other, twin_of() as recorded:
        plays = [twin.traffic.play([episode]) for twin, episode in ((one, EPISODE), (other, Episode("test", 0, 0)))]
        together = Cars.stack([first[0, 0] for first, _ in zip(*plays, strict=True)])
        assert np.array_equal(together.xy_m, trace(recorded.traffic).xy_m)


def test_cars_of_the_intersection_stay_on_its_roads_at_their_speed():
    with twin_of({"vehicles": {"min_speed_mps": 10, "max_speed_mps": 10}, "episode.slots": 200}) as twin:
        cars = trace(twin.traffic)
    assert (cars.number == cars.number[0]).all()
    assert (cars.number[0] > 0).sum() == 60
    assert np.abs(cars.xy_m[..., None] - [7, 250, 493]).min(axis=(-1, -2)).max() < 10
    moves = np.linalg.norm(np.diff(cars.xy_m, axis=0), axis=-1)
    assert 9 < np.percentile(moves, 90) <= 10.01
    assert moves.max() < 13  # A lane change adds a few metres sideways.


def test_a_longer_episode_begins_like_a_shorter_one():
    with twin_of() as short, twin_of({"episode.slots": 90}) as long:
        assert np.array_equal(trace(long.traffic).xy_m[:30], trace(short.traffic).xy_m)


def test_traffic_grows_with_the_seats():
    assert means_of(Beams, {"vehicles.users": 70, "episode.slots": 3}, episodes=1)["active_share"] == 1


def test_a_damaged_trace_is_recorded_again(monkeypatch, tmp_path):
    monkeypatch.setenv("STARTWIN_CACHE", str(tmp_path))
    with twin_of() as twin:
        first = trace(twin.traffic)
        (stored,) = (cache_folder() / "traces").iterdir()
        stored.write_bytes(stored.read_bytes()[:-100])
        assert np.array_equal(trace(twin.traffic).xy_m, first.xy_m)


def test_the_shipped_site_is_what_its_recipe_gives(tmp_path):
    built, shipped = build_intersection(tmp_path), load_site("intersection")
    assert (built.info, built.buildings.top_m.tolist()) == (shipped.info, shipped.buildings.top_m.tolist())
    assert shipped.buildings.block(
        np.array([[450.0, 450, 14.9], [450, 450, 15.1]]), np.array([[450.0, 450, 80]] * 2)
    ).tolist() == [True, False]


@pytest.mark.parametrize("backend", ["libsumo", "traci"])
def test_a_bad_route_shows_sumos_own_error_and_sumo_starts_again(backend, grid_net, tmp_path):
    late = '<vehicle id="lost" depart="500"><route edges="3#0 5#1"/></vehicle>'
    bad, good = make_scenario(tmp_path / "bad", grid_net, late), make_scenario(tmp_path / "good", grid_net)
    with closing(Sumo(backend)) as sumo:
        with pytest.raises(SumoError, match="'lost' has no valid route"), sumo.guard():
            sumo.load(["-c", str(bad)])
            sumo.api.simulationStep(600.0)
        sumo.load(["-c", str(good)])
        sumo.api.simulationStep(20.0)
        assert sumo.api.vehicle.getIDCount() > 5


def test_a_missing_system_library_names_the_packages():
    assert "apt install libgl1" in explain(
        "sumo: error while loading shared libraries: libGL.so.1: cannot open shared object file"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a child's life to its parent's")
def test_sumo_does_not_outlive_a_killed_command():
    command = [sys.executable, "-m", "startwin", "eval", "beams", "--backend=traci", "--episodes=9999"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (sumos := [child for child in psutil.Process(process.pid).children() if child.name() == "sumo"]):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    _, alive = psutil.wait_procs(sumos, timeout=5)
    assert all(sumo.status() == psutil.STATUS_ZOMBIE for sumo in alive)
