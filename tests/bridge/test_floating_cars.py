"""Floating-car data in each of SUMO's formats, and what it holds besides cars."""

from dataclasses import replace

import numpy as np
import pytest

from agents.classical.fixed import Beams
from startwin_core.errors import InputError
from sumo_networks.programs import run_program
from sumo_networks.scenarios.fcd import Fcd
from sumo_networks.site import FCD_FILE
from tests.bridge.own_traffic import PARKED, PARKING
from tests.towns import BUSY, Town, build, make_net, make_scenario
from tests.twins import steps_of

WALKER = """<person id="walker" depart="0"><walk edges="3#0 3#1"/></person>
    <trip id="007" depart="2" from="1#0" to="1#1"/>"""


def record(folder, net, name, routes, *options):
    config = make_scenario(folder / "user", net, routes, PARKING, '<end value="60"/>')
    run_program("sumo", "-c", config, "--fcd-output", name, *options, cwd=folder)
    return folder / name


def stored(site):
    return Fcd.load(site.folder / FCD_FILE)


def seated(site):
    fcd = stored(site)
    return {name.split(".")[0] for name in fcd.ids[fcd.vehicle]}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cars.csv", []),
        ("cars.csv.gz", ["--output.column-separator=,", "--output.column-header=plain", "--human-readable-time"]),
        ("cars.parquet", []),
        ("cars.parquet", ["--fcd-output.utm"]),
        ("utm.xml", ["--fcd-output.utm"]),
    ],
)
def test_every_format_gives_the_same_site(grid_net, tmp_path, name, options):
    routes = WALKER + BUSY.replace('begin="0"', 'begin="2"')
    plain = build(grid_net, tmp_path / "a", fcd=record(tmp_path, grid_net, "cars.xml", routes))
    other = build(grid_net, tmp_path / "b", fcd=record(tmp_path, grid_net, name, routes, *options))
    assert other.info.bs_xy_m == pytest.approx(plain.info.bs_xy_m, abs=0.02)
    assert seated(other) == {"007", "east", "west", "line"}
    assert np.array_equal(stored(other).times_s, stored(plain).times_s)
    assert np.abs(stored(other).xy - stored(plain).xy).max() < 0.02


def test_utm_needs_no_network(grid_net, tmp_path):
    fcd = record(tmp_path, grid_net, "utm.xml", BUSY, "--fcd-output.utm")
    assert seated(Town().build(tmp_path, fcd=fcd)) == {"east", "west", "line"}


def test_a_table_that_is_cut_off_or_has_no_header_is_refused(grid_net, tmp_path):
    for name, options in (("a.csv", []), ("a.parquet", []), ("b.csv", ["--output.column-header=none"])):
        data = (path := record(tmp_path, grid_net, name, BUSY, *options)).read_bytes()
        path.write_bytes(data if options else data[:-30])
        with pytest.raises(InputError, match="with a header" if options else "cut off"):
            build(grid_net, tmp_path / "site", fcd=path)


def test_only_cars_are_seated_and_types_that_may_not_be_are_listed(tmp_path):
    net = make_net(tmp_path)
    (tmp_path / "rails.edg.xml").write_text('<edges><edge id="1#0" allow="tram"/></edges>')
    run_program("netconvert", "-s", net, "-e", "rails.edg.xml", "-o", net, cwd=tmp_path)
    others = """<vType id="street" vClass="tram"/><vType id="pedal" vClass="bicycle"/>
        <flow id="tram" type="street" from="1#0" to="1#0" end="60" period="9"/>
        <flow id="plain" type="DEFAULT_BIKETYPE" from="-3#1" to="-3#0" end="60" period="9"/>
        <flow id="own" type="pedal" from="-5#1" to="-5#0" end="60" period="9"/>"""
    fcd = record(tmp_path, net, "cars.xml", others + BUSY.replace('to="-1#0"', 'to="-1#1"'))
    site = build(net, tmp_path / "a", fcd=fcd, center="50,8")
    assert seated(site) == {"east", "west", "line", "own"}
    (note,) = (note for note in site.info.findings.notes if "are seated" in note)
    assert "pedal (7)" in note
    assert seated(build(tmp_path / "user/town.sumocfg", tmp_path / "b", fcd=fcd, center="50,8")) == {
        "east",
        "west",
        "line",
    }


def test_cars_parked_off_the_road_are_left_out(grid_net, tmp_path):
    stops = """<trip id="lane" depart="0" from="-5#1" to="-5#0"><stop edge="-5#1" endPos="20" duration="99"/></trip>
        <trip id="lot" depart="0" from="1#1" to="1#1" departPos="99"><stop parkingArea="lot" duration="99"/></trip>"""
    fcd = record(tmp_path, grid_net, "cars.xml", PARKED + stops + BUSY)
    assert seated(build(grid_net, tmp_path / "site", fcd=fcd, begin=30, center="50,8")) == {
        "east",
        "west",
        "line",
        "lane",
    }


def test_velocities_are_the_files_own_or_those_of_its_moves(grid_net, tmp_path):
    fcd = stored(build(grid_net, tmp_path / "site", fcd=record(tmp_path, grid_net, "cars.xml", BUSY)))
    own, bare = fcd.velocities_mps(), replace(fcd, speed_mps=fcd.speed_mps * np.nan, angle_deg=fcd.angle_deg * np.nan)
    assert np.linalg.norm(own, axis=1) == pytest.approx(fcd.speed_mps)
    assert np.median(np.linalg.norm(bare.velocities_mps() - own, axis=1)) < 0.05 < np.median(fcd.speed_mps)
    settings = {
        "channel.doppler": True,
        "episode": {"slots": 4, "frames": 2},
        "vehicles": {"users": 2, "eavesdroppers": 1},
    }
    with pytest.raises(InputError, match="sizes"):
        steps_of(Beams, {"site": str(tmp_path / "site"), "channel.vehicle_loss": True})
    truth = steps_of(Beams, settings | {"site": str(tmp_path / "site")}, 1)[-1].truth
    moved = (truth.vehicle_xyz_m - truth.last_vehicle_xyz_m)[..., :2]
    assert (moved - truth.velocity_mps).norm(dim=-1).median() < 0.1 < moved.norm(dim=-1).median()
