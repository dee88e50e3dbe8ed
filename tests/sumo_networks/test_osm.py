import bz2
import gzip
from xml.etree import ElementTree

import osmium
import pytest
import shapely

from sumo_networks.heights import parse_length_m
from sumo_networks.osm.driving_side import country_at
from tests.towns import Town, build, square


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        ("12", 12),
        ("12 m", 12),
        ("12m", 12),
        ("12,5", 12.5),
        ("40'6\"", 12.3444),
        ("40 ft", 12.192),
        ("10;20", 20),
        ("10-12", 12),
    ]
    + [(text, None) for text in ("fixme", "", "-4", "nan", "1e9", "99999")],
)
def test_heights_as_people_type_them(text, metres):
    assert parse_length_m(text) == pytest.approx(metres)


@pytest.mark.parametrize(("sign", "reverse"), [(1, False), (-1, False), (1, True)])
def test_every_kind_of_building_whatever_the_ids_and_order(tmp_path, sign, reverse):
    town = Town(sign=sign)
    town.block(-150, -150, tags={"building": "yes", "height": "0"})
    town.block(-100, -150, tags={"building": "yes", "height": "fixme", "building:levels": "12"})
    town.block(-50, -150, tags={"building": "yes", "height": "50", "min_height": "30"})
    town.block(50, -150, tags={"building": "yes", "height": "65"})
    town.block(50, -150, 5, {"building:part": "yes", "height": "65"})
    town.relation(
        [town.block(50, -150, tags={})], [town.block(50, -150, 5, {})], {"building:part": "yes", "height": "8"}
    )
    halves = [town.way(square(100, 100, 40)[:3]), town.way(square(100, 100, 40)[2:])]
    town.relation(
        [*halves, town.block(100, 100, 5, {})], [town.block(100, 100, 20, {})], {"building": "yes", "height": "25"}
    )
    town.relation([town.block(-100, 100, 40, {"building": "yes", "height": "9"})], [town.block(-100, 100, 20, {})], {})
    town.block(-150, -50, extra='action="delete"')
    town.block(-100, -50, tags={"building": "no"})
    town.block(-50, -50, tags={"building": "yes", "location": "underground", "height": "9"})
    town.block(50, -50, tags={"building": "parking", "layer": "-2"})
    town.block(100, -50, tags={"building": "roof", "height": "6"})
    site = town.build(tmp_path, reverse, default_height=11)
    standing = [
        (-150, -150, 10.9),
        (-100, -150, 35),
        (-50, -150, 31),
        (50, -150, 64),
        (60, -150, 7),
        (130, 100, 24),
        (100, 100, 24),
        (-70, 100, 8),
        (100, -50, 5.5),
    ]
    empty = [
        (-150, -150, 11.1),
        (-100, -150, 37),
        (-50, -150, 29),
        (60, -150, 9),
        (112, 100, 2),
        (-100, 100, 2),
        (100, -50, 2),
    ]
    empty += [(x, -50, 2) for x in (-150, -100, -50, 50)]
    assert [point for point in standing if not town.stands(site, *point)] == []
    assert [point for point in empty if town.stands(site, *point)] == []
    found = site.info.findings
    assert (found.buildings, found.building_parts, found.heights_assumed, found.buildings_lost, found.tallest_m) == (
        7,
        2,
        1,
        0,
        65,
    )


def test_lost_buildings_are_counted_with_their_reasons(cli, tmp_path):
    town = Town()
    town.block(50, 50)
    town.block(100, 100)
    town.missing.add((85, 85))
    town.relation([999], [], {"building": "yes"})
    town.way(square(-100, -100, 10)[:3], {"building": "yes"})
    assert "3 buildings" in cli("site", "build", town.write(tmp_path / "town.osm"), "--out=site").out
    facts = cli("site", "info", "site", "--json").json
    assert (facts["buildings"], facts["buildings_lost"], len(facts["lost_because"])) == (1, 3, 3)
    assert "OpenStreetMap" in facts["attribution"]
    assert (tmp_path / "site" / "preview.png").read_bytes().startswith(b"\x89PNG")


def test_every_format_gives_the_same_site(tmp_path):
    town = Town()
    town.block(50, 50)
    plain = town.write(tmp_path / "town.osm")
    (tmp_path / "town.osm.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "town.osm.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    with osmium.SimpleWriter(tmp_path / "town.osm.pbf") as writer:
        osmium.apply(plain, writer)
    assert len({build(path, tmp_path / f"site{path.suffix}").digest for path in sorted(tmp_path.glob("town.*"))}) == 1


def test_left_hand_traffic_in_the_southern_hemisphere(tmp_path):
    town = Town(115.75, -32.05)
    town.block(50, 50)
    site = town.build(tmp_path)
    assert site.info.left_hand
    assert site.buildings.footprints[0].centroid.coords[0] == pytest.approx((300, 300), abs=0.1)
    ends = [(lane.coords[0], lane.coords[-1]) for lane in site.lanes]
    assert [
        start[1] for start, end in ends if end[0] > start[0] + 100 and abs(start[1] + end[1] - 500) < 9
    ] == pytest.approx([251.6] * 2, abs=0.1)


@pytest.mark.parametrize(
    ("tags", "options", "left"),
    [({}, {}, False), ({"driving_side": "left"}, {}, True), ({}, {"left_hand": True}, True)],
)
def test_tags_and_the_option_decide_the_side(tmp_path, tags, options, left):
    assert Town(**tags).build(tmp_path, **options).info.left_hand is left


def test_countries():
    places = {
        "GB": (-0.12, 51.5),
        "JP": (139.7, 35.7),
        "TH": (100.5, 13.75),
        "VN": (105.85, 21.03),
        "IN": (77.2, 28.6),
        "HK": (114.17, 22.3),
        "CN": (114.06, 22.55),
    }
    assert {country: country_at(*place) for country, place in places.items()} == {
        country: country for country in places
    }


def test_defaults_find_the_buildings_and_put_the_bs_by_the_road(tmp_path):
    town = Town()
    town.way([(200, 0), (3000, 0), (6000, 0)], {"highway": "primary"})
    for x in (-150, -50, 50, 150):
        for y in (-150, -50, 50, 150):
            town.block(x, y, 42)
    site = build(town.write(tmp_path / "town.osm"), tmp_path / "site")
    assert site.info.findings.buildings_in_area == 16
    bs, start = shapely.Point(site.info.bs_xy_m), shapely.Point(site.info.uav_start_xy_m)
    assert shapely.distance(site.buildings.footprints, bs).min() >= 1
    assert 2.9 < shapely.distance(site.lanes, bs).min() < 6
    assert shapely.distance(site.lanes, start).min() < 1


def test_every_default_can_be_overridden(cli, tmp_path):
    town = Town()
    town.block(50, 50, tags={"building": "yes", "building:levels": "4"})
    options = [
        "--center=50,8",
        "--size=420",
        "--bs=50,8",
        "--uav-start=20m,30m",
        "--cars=44",
        "--level-height=4",
        "--left-hand",
        "--name=[red]$x_{",
    ]
    assert "[red]$x_{" in cli("site", "build", town.write(tmp_path / "town.osm"), "--out=site", *options).out
    facts = cli("site", "info", "site", "--json").json
    expected = {
        "size_m": 420,
        "bs_xy_m": [210, 210],
        "uav_start_xy_m": [20, 30],
        "cars": 44,
        "tallest_m": 16,
        "left_hand": True,
    }
    assert {key: facts[key] for key in expected} == expected


def test_generated_traffic_fills_the_seats_on_streets_that_do_not_loop(cli, tmp_path):
    town = Town(streets=False)
    for y in (-100, 0, 100):
        town.way([(-900, y), (900, y)], {"highway": "primary", "oneway": "yes"})
    town.build(tmp_path)
    assert cli("eval", "beams", "--site=site", "--episodes=4", "--json").json["active_share"]["mean"] > 0.9


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "empty, cut off"),
        (Town().text()[:900], [], "cut off"),
        ('<osm version="0.6"/>', [], "no map data"),
        ("<routes/>", [], "starts with <routes>"),
        (Town().text().replace("residential", "footway"), [], "no roads"),
        (Town().text(), ["--center=8,50"], "outside the map"),
        (Town().text(), ["--center=north"], "LAT,LON"),
        (Town().text(), ["--size=50000"], "5000"),
        (Town().text(), ["--bs=900m,0m"], "outside the service area"),
        (Town().text(), ["--buildings=none.shp"], "does not exist"),
    ],
    ids=range(10),
)
def test_a_bad_file_gets_a_clear_error_and_leaves_nothing(cli, tmp_path, text, options, message):
    (tmp_path / "town.osm").write_text(text)
    assert message in cli("site", "build", "town.osm", "--out=site", *options, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["town.osm"]


def test_a_cut_off_pbf_is_refused(cli, tmp_path):
    with osmium.SimpleWriter(tmp_path / "town.pbf") as writer:
        osmium.apply(Town().write(tmp_path / "town.osm"), writer)
    (tmp_path / "town.pbf").write_bytes((tmp_path / "town.pbf").read_bytes()[:-20])
    assert "cut off" in cli("site", "build", "town.pbf", "--out=site", status=2).err


def test_a_site_is_not_overwritten_and_a_newer_one_is_named(cli, tmp_path):
    Town().build(tmp_path)
    assert "already exists" in cli("site", "build", "town.osm", "--out=site", status=2).err
    (tmp_path / "site/site.json").write_text('{"format": 99}')
    assert "newer format" in cli("site", "info", "site", status=2).err


def test_layer_alone_buries_nothing_and_a_bridge_is_raised(tmp_path):
    town = Town()
    town.block(50, 50, tags={"building": "apartments", "layer": "-1"})
    town.block(100, 50, tags={"building": "apartments", "parking": "underground"})
    town.block(-150, 0, tags={"building": "bridge", "layer": "1"})
    town.block(-100, 0, tags={"building": "yes", "bridge": "yes", "building:levels": "2"})
    town.block(-50, 0, tags={"building": "bridge", "height": "12"})
    town.block(-50, 0, 10, {"building:part": "yes"})
    town.block(50, 0, tags={"building": "bridge", "min_height": "8", "height": "12"})
    site = town.build(tmp_path)
    assert all(town.stands(site, x, 50, 2) for x in (50, 100))
    assert not town.blocked(site, (-190, 0, 4), (190, 0, 4))
    assert [town.stands(site, x, 0, 7) for x in (-150, -100, -50, 50)] == [True, True, True, False]
    assert town.stands(site, -100, 0, 10.5)
    assert "3 bridges" in site.info.findings.notes[0]


@pytest.mark.parametrize("with_ids", [True, False])
def test_overpass_output_with_the_geometry_inline(tmp_path, with_ids):
    town = Town()
    town.block(50, 50)
    halves = [town.way(square(-100, 100, 40)[:3]), town.way(square(-100, 100, 40)[2:])]
    town.relation(halves, [town.block(-100, 100, 20, {})], {"building": "yes"})
    root = ElementTree.fromstring(town.text())
    places = {node.get("id"): {"lat": node.get("lat"), "lon": node.get("lon")} for node in root.findall("node")}
    for member in root.iter("member"):
        for point in root.find(f"way[@id='{member.get('ref')}']"):
            ElementTree.SubElement(member, "nd", places[point.get("ref")])
    root[:] = [element for element in root if element.find("tag") is not None]
    for point in root.findall("way/nd"):
        point.attrib = places[point.get("ref")] | (point.attrib if with_ids else {})
    for element in root:
        element.insert(0, ElementTree.Element("bounds", minlat="49", minlon="7", maxlat="51", maxlon="9"))
    ElementTree.ElementTree(root).write(tmp_path / "geom.osm")
    site = build(tmp_path / "geom.osm", tmp_path / "geom", center=town.center)
    assert site.info.findings == town.build(tmp_path).info.findings
    assert [town.stands(site, x, y, 2) for x, y in ((50, 50), (-70, 100), (-100, 100))] == [True, True, False]
