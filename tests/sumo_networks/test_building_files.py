"""Buildings that come apart from the roads."""

import gzip
import json

import geopandas
import numpy as np
import pytest
import shapely

from startwin_core.errors import InputError
from sumo_networks.location import frame_of
from sumo_networks.programs import run_program
from sumo_networks.roads import read_roads
from tests.towns import Town, build, make_net, make_scenario, square

TOWN = Town()
MERCATOR = "+proj=merc +a=6378137 +b=6378137 +lat_ts=0 +lon_0=0 +x_0=0 +y_0=0 +k=1 +units=m +no_defs"


def assert_block_is_in_place(site, top_m):
    assert TOWN.stands(site, 64.5, 50, top_m - 0.1)
    assert not TOWN.stands(site, 65.5, 50, 1)
    assert not TOWN.stands(site, 50, 50, top_m + 0.1)


def table(**columns):
    return geopandas.GeoDataFrame(columns, geometry=[shapely.Polygon(TOWN.frame.to_crs(square(50, 50, 15)))], crs=4326)


def poly(points, attributes='type="building" fill="1"', inside=""):
    return f'<poly id="p" {attributes} shape="{" ".join(f"{x:.8f},{y:.8f}" for x, y in points)}">{inside}</poly>'


def with_polygons(net, folder, text):
    (folder / "b.poly.xml").write_text(f"<shapes>{text}</shapes>")
    return build(net, folder / "site", buildings=folder / "b.poly.xml", center="50,8")


def in_net(net, points):
    return frame_of(read_roads(net).location).from_crs(TOWN.frame.to_crs(points))


@pytest.mark.parametrize(
    ("name", "crs"), [("b.geojson", 4326), ("b.gpkg", 3857), ("b.shp", 25832), ("b.parquet", 3035)]
)
def test_gis_files_in_any_reference_system(grid_net, tmp_path, name, crs):
    buildings = table(HEIGHT=[22.5]).to_crs(crs)
    (buildings.to_parquet if "parquet" in name else buildings.to_file)(tmp_path / name)
    assert_block_is_in_place(build(grid_net, tmp_path / "site", buildings=tmp_path / name), 22.5)


def test_an_unknown_height_column_is_asked_for(grid_net, tmp_path):
    table(roof_ft=[100]).to_file(path := tmp_path / "b.gpkg")
    with pytest.raises(InputError, match=r"--height-column \(roof_ft\)"):
        build(grid_net, tmp_path / "site", buildings=path)
    assert_block_is_in_place(
        build(grid_net, tmp_path / "site", buildings=path, height_column="roof_ft", height_unit="ft"), 30.48
    )


def test_a_shapefile_without_its_reference_system_is_refused(grid_net, tmp_path):
    table(height=[9]).to_file(tmp_path / "b.shp")
    (tmp_path / "b.prj").unlink()
    with pytest.raises(InputError, match="coordinate system"):
        build(grid_net, tmp_path / "site", buildings=tmp_path / "b.shp")


def test_a_network_in_web_mercator_is_scaled_to_metres(tmp_path):
    town = Town()
    town.block(50, 50, tags={"building": "yes", "height": "20"})
    site = build(
        make_net(tmp_path, "--proj", MERCATOR),
        tmp_path / "site",
        buildings=town.write(tmp_path / "b.osm"),
        center="50,8",
    )
    assert_block_is_in_place(site, 20)
    assert shapely.total_bounds(site.lanes) == pytest.approx([50, 50, 450, 450], abs=3)
    assert site.buildings.footprints[0].area == pytest.approx(900, rel=0.005)


def test_polygons_made_for_another_network_are_reprojected(grid_net, tmp_path):
    town = Town()
    town.block(50, 50)
    other = make_net(tmp_path, "--proj", MERCATOR, "--offset.x", "2000")
    run_program(
        "polyconvert", "--osm-files", town.write(tmp_path / "b.osm"), "-n", other, "-o", "b.poly.xml", cwd=tmp_path
    )
    assert_block_is_in_place(build(grid_net, tmp_path / "site", buildings=tmp_path / "b.poly.xml"), 10)


def test_polygons_with_another_offset_are_moved(grid_net, tmp_path):
    projection = read_roads(grid_net).location["projParameter"]
    location = {"netOffset": "-400000,-5000000", "projParameter": projection}
    points = frame_of(location).from_crs(TOWN.frame.to_crs(square(50, 50, 15)))
    text = f'<location netOffset="{location["netOffset"]}" projParameter="{projection}"/>' + poly(points)
    assert_block_is_in_place(with_polygons(grid_net, tmp_path, text), 10)


def test_polygons_in_degrees_among_sewers_and_parks(grid_net, tmp_path):
    text = poly(
        TOWN.frame.to_crs(square(50, 50, 15)), 'type="building.house" geo="1"', '<param key="height" value="17 m"/>'
    )
    text += poly(in_net(grid_net, square(-50, 50, 15)[:4]), 'type="building" fill="0"')
    text += poly(in_net(grid_net, square(-50, -50, 15)), 'type="leisure.park" fill="1"')
    text += poly(in_net(grid_net, square(50, -50, 15)), inside='<param key="location" value="underground"/>')
    site = with_polygons(grid_net, tmp_path, text)
    assert_block_is_in_place(site, 17)
    assert (len(site.buildings), site.info.findings.buildings_lost) == (1, 1)


def test_polygons_that_lack_the_offset_are_refused_though_no_lane_is_indoors(grid_net, tmp_path):
    raw = in_net(grid_net, square(50, 50, 15)) - frame_of(read_roads(grid_net).location).net_offset
    with pytest.raises(InputError, match="do not belong together"):
        with_polygons(grid_net, tmp_path, poly(raw))


def test_polygons_that_lie_on_the_roads_are_refused(grid_net, tmp_path):
    blocks = [in_net(grid_net, square(x, y, 85)) + np.array([60, 60]) for x in (-100, 100) for y in (-100, 100)]
    with pytest.raises(InputError, match="misplaced"):
        with_polygons(grid_net, tmp_path, "".join(map(poly, blocks)))


def test_a_network_with_no_place_on_earth(cli, tmp_path):
    run_program("netgenerate", "--grid", "--grid.number=4", "--grid.length=150", "-o", "grid.net.xml", cwd=tmp_path)
    (tmp_path / "b.poly.xml").write_text(f"<additional>{poly(square(75, 75, 40))}</additional>")
    assert "no place on Earth" in cli("site", "build", "grid.net.xml", "--out=site", "--center=50,8", status=2).err
    cli("site", "build", "grid.net.xml", "--out=site", "--center=225m,225m", "--buildings=b.poly.xml")
    (tmp_path / "rays.csv").write_text("x1,y1,h1,x2,y2,h2\n61,100,9,62,100,9\n58,100,9,59,100,9\n")
    assert [line[-1] for line in cli("site", "los", "site", "rays.csv").out.split()[1:]] == ["1", "0"]


def test_polygons_behind_includes_are_seen(grid_net, tmp_path):
    scenario = make_scenario(tmp_path, grid_net, additional='<include href="sub/a.xml"/>', options='<end value="20"/>')
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.xml").write_text('<additional><include href="b.xml"/></additional>')
    block = poly(in_net(grid_net, square(50, 50, 15)))
    (tmp_path / "sub/b.xml").write_text(f"<additional><shapes>{block}</shapes></additional>")
    assert_block_is_in_place(build(scenario, tmp_path / "own", center="50,8"), 10)
    assert_block_is_in_place(build(grid_net, tmp_path / "given", buildings=tmp_path / "more.add.xml"), 10)
    with pytest.raises(InputError, match="includes itself"):
        with_polygons(grid_net, tmp_path, '<include href="b.poly.xml"/>')


@pytest.mark.parametrize("name", ["tile.csv.gz", "tile.csv", "city.osm.geojsonl.gz"])
def test_microsofts_tiles_as_shipped(grid_net, tmp_path, name):
    features = [json.loads(table(height=[height]).to_json())["features"][0] for height in (23.5, -1.0)]
    text = "".join(json.dumps(feature) + "\n" for feature in features).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    site = build(grid_net, tmp_path / "site", buildings=tmp_path / name)
    assert_block_is_in_place(site, 23.5)
    assert (site.info.findings.buildings, site.info.findings.heights_assumed) == (2, 1)


def test_options_for_columns_need_a_file_that_has_columns(grid_net, tmp_path):
    with pytest.raises(InputError, match="--height-unit needs a GIS file"):
        build(grid_net, tmp_path / "site", height_unit="ft")
