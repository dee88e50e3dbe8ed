import csv

import numpy as np
import pytest
import shapely

from sumo_networks.site import load_site
from tests.towns import REAL_DATA, build, needs_real_data

pytestmark = needs_real_data
CASES = {
    "town/town.osm": ([], {"buildings": 11}),
    "town/town-unsaved-ids.osm": ([], {"buildings": 11}),
    "helsinki/Helsinki.osm.pbf": (["--center=60.16973,24.94922"], {"buildings_lost": 54, "left_hand": False}),
    "neukoelln/neukoelln.osm": (["--center=52.47346,13.44072"], {"building_parts": 83}),
    "singapore/bayfront_singapore.osm.pbf": ([], {"left_hand": True, "tallest_m": 207}),
    "fremantle/fremantle.osm": ([], {"left_hand": True, "buildings_in_area": 36, "heights_assumed": 36}),
    "oakland/West-Oakland.osm.bz2": ([], {"buildings": 23, "buildings_in_area": 23}),
    "addis_josm/meskel_square.osm": ([], {"buildings": 35}),
    "austin/osm_bbox.osm.xml.gz": ([], {"tallest_m": 94, "buildings_lost": 18}),
    # These polygons belong to another district, 2 km north. Left in their own coordinates, they would fall in this one.
    "austin/osm.sumocfg": (
        [f"--buildings={REAL_DATA / 'austin/osm.poly.xml.gz'}"],
        {"buildings": 289, "buildings_in_area": 0},
    ),
    "erlangen/erlangen.sumo.cfg": ([], {"buildings": 743, "demand": "scenario"}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_map_gives_its_right_result_and_runs_live(cli, name):
    options, expected = CASES[name]
    cli("site", "build", REAL_DATA / name, "--out=site", *options)
    facts = cli("site", "info", "site", "--json").json
    assert {key: facts[key] for key in expected} == expected
    if (rays := (REAL_DATA / name).with_name("rays.csv")).exists():
        rows = list(csv.DictReader(cli("site", "los", "site", rays).out.splitlines()))
        assert len(rows) > 20
        assert [row["blocked"] for row in rows] == [row["expected"] for row in rows]
    assert (
        cli("eval", "beams", "--site=site", "--episodes=3", "--json", "--log=log.npz").json["active_share"]["mean"]
        >= 0.8
    )
    with np.load("log.npz") as log:
        places = log["vehicle_xyz_m"][log["active"]][:, :2]
        moves = np.linalg.norm(np.diff(log["vehicle_xyz_m"], axis=1), axis=-1)
        assert moves.mean(where=log["active"][:, 1:] & log["active"][:, :-1]) > 2  # Traffic flows.
    assert (
        np.percentile(shapely.distance(shapely.points(places), shapely.multilinestrings(load_site("site").lanes)), 75)
        < 0.05
    )


def test_singapores_deck_blocks_nothing_below_it(tmp_path):
    site = build(REAL_DATA / "singapore/bayfront_singapore.osm.pbf", tmp_path / "site", center="1.2835,103.8607")
    (deck,) = site.buildings.footprints[site.buildings.base_m == 193]
    between_towers = (
        deck - shapely.union_all(site.buildings.at_height(100).footprints).buffer(3)
    ).representative_point()
    start, end = (
        np.array([[*between_towers.coords[0], height] for height in heights]) for heights in ((60, 60), (190, 200))
    )
    assert site.buildings.block(start, end).tolist() == [False, True]
