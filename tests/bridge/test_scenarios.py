"""A scenario is read, begun and ended as SUMO does it."""

import numpy as np
import pytest

from startwin_core.errors import InputError
from sumo_networks.programs import run_program
from tests.bridge.own_traffic import PARKED, PARKING, site_of, track, whole_run
from tests.towns import BUSY, build, make_scenario

END = '<end value="120"/>'


@pytest.mark.parametrize(
    "second", [" b.txt", "\n\t b.txt ", " {folder}/b.txt", " ${{ROUTES}}/b.txt", "sub%20folder/../b.txt"], ids=range(5)
)
def test_any_file_list_that_sumo_reads_is_read(grid_net, tmp_path, monkeypatch, second):
    scenario = make_scenario(folder := tmp_path / "a user", grid_net, options=END)
    (folder / "sub folder").mkdir()
    (folder / "b.txt").write_text('<routes><include href="c.inc"/></routes>')
    (folder / "c.inc").write_text('<routes><trip id="second" depart="0" from="1#0" to="1#1"/></routes>')
    listed = f"my routes.rou.xml,{second.format(folder=folder)}"
    scenario.write_text(scenario.read_text().replace("my routes.rou.xml", listed))
    monkeypatch.setenv("ROUTES", str(folder))
    run_program("sumo", "-c", scenario, cwd=tmp_path)
    assert len(track(whole_run(build(scenario, tmp_path / "site", center="50,8")), "second")[0])


def test_demand_that_sumo_replays_from_floating_car_data(grid_net, tmp_path):
    run_program("sumo", "-c", make_scenario(tmp_path, grid_net, options=END), "--fcd-output=fcd.xml", cwd=tmp_path)
    replay = '<device.fcd-replay.files value="../fcd.xml"/>'
    site = site_of(tmp_path, grid_net, routes="", additional='<vType id="bus"/>', options=replay + END)
    assert len(track(whole_run(site), "east.3")[0]) > 10


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("my routes.rou.xml", "GB2312"), ("town.sumocfg", "Shift_JIS"), ("more.add.xml", "unheard-of")],
)
def test_an_encoding_that_cannot_be_read_is_named(grid_net, tmp_path, name, encoding):
    scenario = make_scenario(tmp_path, grid_net)
    (tmp_path / name).write_text(f'<?xml version="1.0" encoding="{encoding}"?>' + (tmp_path / name).read_text())
    with pytest.raises(InputError, match=f"{name} .*{encoding}.*UTF-8"):
        build(scenario, tmp_path / "site")


def live_and_recorded(cli, site, *options):
    """The seated cars' places, which must not depend on how SUMO is run."""
    places = []
    for way in ("--traffic=recorded", "--backend=libsumo", "--backend=traci"):
        cli("eval", "beams", "--site", site.folder, "--episodes=2", f"--log={way[-5:]}.npz", way, *options)
        with np.load(f"{way[-5:]}.npz") as log:
            places.append(log["vehicle_xyz_m"])
    assert all(np.array_equal(places[0], other) for other in places)
    return places[0]


def test_a_loaded_state_begins_the_period_and_its_parked_cars_take_no_seats(cli, grid_net, tmp_path):
    scenario = {"routes": PARKED + BUSY, "additional": PARKING}
    config = make_scenario(tmp_path / "user", grid_net, **scenario)
    run_program(
        "sumo", "-c", config, "--save-state.times=100", "--save-state.files=state.xml.gz", "-e", "101", cwd=tmp_path
    )
    site = site_of(tmp_path, grid_net, **scenario, options='<load-state value="../state.xml.gz"/><end value="220"/>')
    assert site.info.period_s == (100, 220)
    assert not len(track(whole_run(site), "p3")[0])
    assert np.ptp(live_and_recorded(cli, site), axis=1).max(axis=-1).min() > 10


def test_a_car_has_no_seat_while_it_is_parked_off_the_road(cli, grid_net, tmp_path):
    visits = """
        <trip id="lot" depart="0" from="1#0" to="1#1"><stop parkingArea="lot" duration="40"/></trip>
        <trip id="kerb" depart="0" from="-3#1" to="-3#0"><stop edge="-3#1" parking="true" duration="40"/></trip>
        <trip id="lane" depart="0" from="-5#1" to="-5#0"><stop edge="-5#1" endPos="50" duration="40"/></trip>"""
    options = '<step-length value="0.5"/><end value="200"/>'
    site = site_of(tmp_path, grid_net, routes=visits + PARKED + BUSY, additional=PARKING, options=options)
    gaps = {name: np.diff(track(whole_run(site), name)[0]).max() for name in ("lot", "kerb", "lane")}
    assert min(gaps["lot"], gaps["kerb"]) >= 39
    assert gaps["lane"] == 1
    live_and_recorded(cli, site)


def test_the_period_ends_where_sumos_does(grid_net, tmp_path):
    calibrator = """<route id="r" edges="3#0 3#1"/><calibrator id="c" edge="3#0" pos="10">
        <flow begin="20" end="120" route="r" vehsPerHour="900" speed="10"/></calibrator>"""
    assert len(whole_run(site_of(tmp_path, grid_net, routes="", additional=calibrator, options=END)).number) == 120
    config = make_scenario(tmp_path / "open", grid_net)
    end_s = build(config, tmp_path / "open/site").info.period_s[1]
    assert f"ended at time: {end_s:.2f}" in run_program("sumo", "-c", config, "-v", cwd=tmp_path)


@pytest.mark.parametrize("option", ["mesosim", "meso-ltm"])
def test_a_mesoscopic_scenario_is_refused_by_name(grid_net, tmp_path, option):
    with pytest.raises(InputError, match=option):
        site_of(tmp_path, grid_net, options=f'<{option} value="true"/>')


def test_bicycles_and_parked_cars_steer_neither_the_area_nor_the_bs(grid_net, tmp_path):
    cars = '<flow id="car" from="5#0" to="5#0" end="120" period="3"/>'
    bicycles = '<flow id="bike" type="DEFAULT_BIKETYPE" from="1#1" to="1#1" end="120" period="2"/>'
    config = make_scenario(tmp_path, grid_net, PARKED + cars + bicycles, PARKING, END)
    site = build(config, tmp_path / "site", size=150)
    assert len(track(whole_run(site), "car.3")[0])
    assert np.abs(track(whole_run(site), "car.3")[1][:, 1] - site.info.bs_xy_m[1]).max() < 10
