"""A scenario is read, begun and ended as SUMO does it."""

import pytest

from sumo_networks.errors import InputError
from sumo_networks.programs import run_program
from tests.towns import build, make_scenario
from tests.world.own_traffic import site_of, track, whole_run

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
