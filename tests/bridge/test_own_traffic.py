"""A user's own scenario, and floating-car data."""

import shutil

import numpy as np
import pytest

from bridge.episodes import SPLITS, Episode
from startwin.playing.world import open_world
from startwin_core.errors import InputError, SumoError
from sumo_networks.programs import run_program
from tests.bridge.own_traffic import site_of, track, whole_run
from tests.towns import BUSY, Town, build, make_scenario
from tests.twins import config_of

PARKED = "".join(
    f'<vehicle id="p{n}" type="{kind}" depart="0" departPos="{20 * n + 20}"><route edges="1#0"/>'
    f'<stop lane="1#0_0" endPos="{20 * n + 20}" duration="400"/></vehicle>'
    for n, kind in enumerate(["bus", "DEFAULT_VEHTYPE"])
)


def test_live_and_recorded_agree_in_a_scenario_with_short_steps(cli, grid_net, tmp_path):
    site = site_of(tmp_path, grid_net, options='<step-length value="0.1"/><end value="300"/>')
    shutil.rmtree(tmp_path / "user")
    moved = shutil.move(site.folder, tmp_path / "mövéd site")
    results = [
        cli("eval", "beams", "--site", moved, "--episodes=5", "--json", option).json
        for option in ("--traffic=recorded", "--backend=libsumo", "--backend=traci")
    ]
    for result in results[1:]:
        assert result["reward"] == pytest.approx(results[0]["reward"], rel=1e-5)
    assert results[0]["active_share"]["mean"] > 0.9
    assert results[0]["dropped_packets"]["mean"] > 0


def test_the_period_ends_though_traci_ignores_end(grid_net, tmp_path):
    assert len(whole_run(site_of(tmp_path, grid_net, options='<end value="200"/>')).number) == 200


def test_splits_share_no_window(grid_net, tmp_path):
    with open_world(config_of({"site": str(site_of(tmp_path, grid_net).folder)})) as world:
        windows = world.sources.windows()
    slots = [
        {windows.start(Episode(split, seed, n)) + slot for seed in (0, 7) for n in range(20) for slot in range(30)}
        for split in SPLITS
    ]
    assert len(set.union(*slots)) == sum(map(len, slots)) > 300


def test_the_users_folder_stays_untouched(cli, grid_net, tmp_path):
    detectors = f"""
        <inductionLoop id="loop" lane="3#0_0" pos="20" period="10" file="loop.xml"/>
        <edgeData id="edges" file="{tmp_path / "user" / "edges.xml"}"/>
        <include href="extra/also.add.xml"/>"""
    outputs = '<tripinfo-output value="trips.xml"/><log value="log.txt"/><device.rerouting.output value="r.xml"/>'
    scenario = make_scenario(tmp_path / "user", grid_net, additional=detectors, options=outputs)
    (tmp_path / "user" / "extra").mkdir()
    (tmp_path / "user/extra/also.add.xml").write_text(
        '<additional><e1Detector id="b" lane="3#1_0" pos="9" file="b.xml"/></additional>'
    )
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "user").rglob("*")}
    cli("site", "build", scenario, "--out=site")
    files = set(tmp_path.rglob("*"))
    cli("eval", "beams", "--site=site", "--episodes=1")
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "user").rglob("*")} == before
    assert set(tmp_path.rglob("*")) == files


def test_the_antenna_is_in_the_middle_of_the_roof(grid_net, tmp_path):
    run = whole_run(site_of(tmp_path, grid_net, routes='<vType id="bus" length="12"/>' + PARKED))
    (_, bus), (_, car) = track(run, "p0"), track(run, "p1")
    assert np.linalg.norm(car[50] - bus[50]) == pytest.approx(20 + 6 - 2.5, abs=0.2)


def test_cars_are_absent_before_they_depart_and_after_they_arrive(grid_net, tmp_path):
    slots, places = track(whole_run(site_of(tmp_path, grid_net)), "east.10")
    assert slots[0] == 50
    assert len(slots) == slots[-1] - slots[0] + 1 < 60
    assert np.diff(places[:, 0]).min() >= 0


@pytest.mark.parametrize("step", ["1", "0.25"])
def test_a_teleport_counts_as_leaving(grid_net, tmp_path, step):
    jam = """
        <vehicle id="block" depart="0" departPos="60">
            <route edges="3#0"/><stop lane="3#0_0" endPos="70" duration="200"/>
        </vehicle>
        <vehicle id="stuck" depart="1"><route edges="3#0 3#1"/></vehicle>"""
    options = f'<time-to-teleport value="10"/><step-length value="{step}"/>'
    live = site_of(tmp_path, grid_net, routes=jam, options=options)
    run_program("sumo", "-c", "town.sumocfg", "--fcd-output", "fcd.xml", cwd=tmp_path / "user")
    for site in (live, build(grid_net, tmp_path / "fcd", fcd=tmp_path / "user/fcd.xml")):
        slots, places = track(whole_run(site), "stuck")
        jumps = np.linalg.norm(np.diff(places, axis=0), axis=1) > 50
        assert jumps.sum() == 1
        assert np.diff(slots)[jumps] > 1


def test_a_slot_must_be_a_multiple_of_the_scenarios_step(cli, grid_net, tmp_path):
    site_of(tmp_path, grid_net)
    assert "multiple" in cli("eval", "beams", "--site=site", "--set=episode.slot_s=0.5", status=2).err


def test_too_few_cars_is_an_error_with_the_counts(cli, grid_net, tmp_path):
    site_of(tmp_path, grid_net, routes='<vType id="bus"/>' + PARKED)
    assert "at most 2 cars" in cli("eval", "beams", "--site=site", status=2).err
    assert "0 of the traffic's" in cli("train", "--site=site", "--out=run", status=2).err
    assert not (tmp_path / "run").exists()


def test_users_and_eavesdroppers_are_picked_by_id_or_type(cli, grid_net, tmp_path):
    site = site_of(tmp_path, grid_net)
    picks = ["--set=vehicles.user_ids=east.*", "--set=vehicles.users=3", '--set=vehicles.eavesdropper_types=["bus"]']
    cli("eval", "beams", "--site=site", "--episodes=2", "--log=log.npz", *picks)
    with np.load(tmp_path / "log.npz") as log:
        north_m = np.where(log["active"], log["vehicle_xyz_m"][..., 1], np.nan) - site.info.frame.from_crs((8, 50))[1]
    assert np.nanmax(np.abs(north_m[..., :3])) < 15
    assert np.nanmin(north_m[..., 3:]) > 185
    assert "0 that may be users" in cli("eval", "beams", "--site=site", "--set=vehicles.user_ids=nobody", status=2).err
    assert "only on a site built from" in cli("eval", "beams", "--set=vehicles.user_ids=car1", status=2).err
    assert (
        "brings its own traffic" in cli("eval", "beams", "--site=site", "--set=vehicles.max_speed_mps=9", status=2).err
    )


def test_a_bad_route_stops_the_build_with_sumos_words(grid_net, tmp_path):
    with pytest.raises(SumoError, match="'nowhere'"):
        site_of(tmp_path, grid_net, routes=BUSY + '<vehicle id="x" depart="300"><route edges="nowhere"/></vehicle>')
    assert [path.name for path in tmp_path.iterdir()] == ["user"]


@pytest.mark.parametrize("geo", [[], ["--fcd-output.geo"]])
def test_floating_car_data_is_the_same_traffic_as_its_scenario(cli, grid_net, tmp_path, geo):
    scenario = make_scenario(tmp_path / "user", grid_net, BUSY.replace('length="12"', ""))
    run_program("sumo", "-c", scenario, "--fcd-output", "fcd.xml.gz", *geo, cwd=tmp_path)
    own = build(scenario, tmp_path / "own", center="50,8")
    recorded = build(grid_net, tmp_path / "fcd", fcd=tmp_path / "fcd.xml.gz", center="50,8")
    (slots, places), (fcd_slots, fcd_places) = (track(whole_run(site), "west.7") for site in (own, recorded))
    assert np.array_equal(slots, fcd_slots)
    assert np.abs(places - fcd_places).max() < 0.15
    assert cli("eval", "beams", "--site=fcd", "--episodes=2", "--json").json["traffic"] == "recorded"
    assert "cannot run live" in cli("eval", "beams", "--site=fcd", "--traffic=live", status=2).err


def test_floating_car_data_that_is_cut_short_or_from_elsewhere_is_refused(grid_net, tmp_path):
    run_program("sumo", "-c", make_scenario(tmp_path / "user", grid_net), "--fcd-output", "fcd.xml", cwd=tmp_path)
    text = (tmp_path / "fcd.xml").read_text()
    for changed, message in (
        (text[: len(text) // 2], "cut off"),
        (text.replace(' x="', ' x="70'), "not on these roads"),
    ):
        (tmp_path / "fcd.xml").write_text(changed)
        with pytest.raises(InputError, match=message):
            build(grid_net, tmp_path / "site", fcd=tmp_path / "fcd.xml")


def test_a_few_episodes_record_only_the_beginning_and_are_those_of_the_whole_run(grid_net, tmp_path):
    site = build(make_scenario(tmp_path / "own", grid_net), tmp_path / "site", end=391)
    config, episodes, recorded = config_of({"site": str(site.folder), "episode.slots": 10}), [Episode("test", 1, 1)], []
    for _ in range(2):
        with open_world(config) as world:
            early = world.sources.windows(episodes, lambda: recorded.append(1)).trace(episodes[0])
    assert 90 < len(recorded) < 200
    with open_world(config) as world:
        late = world.sources.recorded.trace_of(Episode("test", 0, 500))
        whole = world.sources.windows()
    assert (len(whole.run.number), late.number.any()) == (391, True)
    width = early.number.shape[1]
    assert np.array_equal(whole.trace(episodes[0]).xy_m[:, :width], early.xy_m)


def test_a_long_vehicle_is_recorded_as_an_obstacle_though_its_front_is_far_away(grid_net, tmp_path):
    long = """<vType id="train" length="370"/><vehicle id="long" type="train" depart="0"><route edges="3#0 3#1"/>
        <stop lane="3#1_0" endPos="180" duration="400"/></vehicle>"""
    scenario = make_scenario(
        tmp_path / "user", grid_net, long + BUSY.replace('"east" from="3#0" to="3#1"', '"e" from="-3#1" to="-3#0"')
    )
    site = build(scenario, tmp_path / "site", center=Town().center, size=100, end=100)
    assert track(whole_run(site, {"channel.vehicle_loss": True}), "long")[0][-1] == 99
