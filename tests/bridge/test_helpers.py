"""SUMO in a second process gives the same cars as in this one."""

import time
from itertools import islice

import numpy as np
import psutil
import pytest
import torch

from bridge import sources
from bridge.episodes import Episode, episode_range
from bridge.live.traffic import LiveTraffic, TrafficAhead
from startwin.playing import world
from startwin_core import helper
from startwin_core.errors import InputError, StartwinError
from tests.bridge.own_traffic import site_of
from tests.bridge.test_sumo import trace
from tests.twins import twin_of

SHORT = {"episode.slots": 5}


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(helper, "usable_cores", lambda: 2)


def helpers():
    return [child for child in psutil.Process().children() if "serve()" in " ".join(child.cmdline())]


@pytest.mark.parametrize("own", [False, True])
def test_episodes_in_any_order_and_left_halfway(own, tmp_path, grid_net):
    changes = SHORT | ({"site": str(site_of(tmp_path, grid_net).folder), "vehicles.users": 2} if own else {})
    with twin_of(changes) as recorded, twin_of(changes, "live") as twin:
        assert isinstance(twin.traffic, TrafficAhead)
        for index, slots in ((0, 5), (1, 5), (2, 2), (3, 5), (0, 5), (0, 5), (40, 5), (41, 5)):
            expected = trace(recorded.traffic, episode := Episode("test", 0, index))
            for slot, cars in enumerate(islice(twin.traffic.play([episode]), slots)):
                assert np.array_equal(cars.xy_m[0, 0], expected.xy_m[slot][expected.number[slot] > 0])
            assert slot + 1 == slots
        assert len(helpers()) == 1
    assert not helpers()


def test_a_helper_that_dies_is_reported_and_replaced():
    with twin_of(SHORT, "live") as twin:
        expected = trace(twin.traffic, episode := Episode("test", 0, 0))
        helpers()[0].kill()
        with pytest.raises(StartwinError, match="ended with status -9"):
            for index in range(1, 1000):
                trace(twin.traffic, Episode("test", 0, index))
        assert np.array_equal(trace(twin.traffic, episode).xy_m, expected.xy_m)


def test_a_helpers_error_is_raised_here(tmp_path, grid_net):
    changes = {"site": str(site_of(tmp_path, grid_net).folder), "vehicles.users": 200}
    with twin_of(changes, "live") as twin, pytest.raises(InputError, match="no traffic for test episodes"):
        trace(twin.traffic)


def test_a_helper_records_the_last_episodes(monkeypatch, tmp_path):
    episodes, own, play = episode_range("test", 7, 0, 4), [], LiveTraffic.play
    with twin_of(SHORT) as twin:
        expected = next(twin.traffic.play(episodes))

    def slowly(traffic, some):
        while len(list(tmp_path.glob("traces/*.safetensors"))) < 4:
            time.sleep(0.05)
        own.extend(some)
        return play(traffic, some)

    monkeypatch.setenv("STARTWIN_CACHE", str(tmp_path))
    monkeypatch.setattr(sources, "TRACES_A_HELPER", 4)
    monkeypatch.setattr(LiveTraffic, "play", slowly)
    with twin_of(SHORT) as twin:
        assert np.array_equal(next(twin.traffic.play(episodes)).xy_m, expected.xy_m)
    assert own == episodes[:1]
    assert not helpers()


def test_one_thread_means_one_core(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with twin_of(SHORT, "live") as twin:
        assert isinstance(twin.traffic, LiveTraffic)


@pytest.mark.parametrize(
    ("command", "threads"),
    [("map --out=map.png", 2), ("run --traffic=recorded", 2), ("run", 1), ("eval --episodes=1", 1)],
)
def test_a_large_scenario_leaves_a_core_only_to_live_sumo(command, threads, cli, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(world, "usable_cores", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", (given := []).append)
    cli(*command.split(), "beams", "--set=surface.elements=512", "--set=episode.slots=2")
    assert given == [threads]
