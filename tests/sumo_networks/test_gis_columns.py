"""What the columns of a GIS file mean."""

import geopandas
import pytest
import shapely

from startwin_core.errors import InputError
from sumo_networks.build.options import BuildOptions
from sumo_networks.gis.file import gis_outlines
from tests.towns import Town, square

FRAME = Town().frame
US_FEET = "+proj=tmerc +lat_0=50 +lon_0=8 +ellps=WGS84 +units=us-ft"


def write(path, columns, crs=4326):
    count = len(next(iter(columns.values())))
    shapes = [shapely.Polygon(FRAME.to_crs(square(50 * row, 50, 15))) for row in range(count)]
    table = geopandas.GeoDataFrame(columns, geometry=shapes, crs=4326).to_crs(crs)
    (table.to_parquet if path.suffix == ".parquet" else table.to_file)(path)
    return path


def read(path, **options):
    return gis_outlines(path, FRAME, BuildOptions(**options))


def spans(path, **options):
    return [(item.base_m, item.top_m) for item in read(path, **options).items]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("b.geojson", {"building": ["yes", None], "leisure": [None, "park"]}),
        ("b.shp", {"BUILDING": ["house", ""]}),
        ("b.gpkg", {"building": [True, False]}),
        ("b.gpkg", {"building": [1, None]}),
        ("b.gpkg", {"fclass": ["building", "parking"]}),
        ("b.parquet", {"type": ["Building", None]}),
    ],
)
def test_only_the_rows_marked_as_buildings_are_buildings(tmp_path, name, columns):
    path = write(tmp_path / name, {"height": [15, 7], **columns})
    assert spans(path) == [(0, 15)]
    assert "1 rows are not marked" in read(path).notes[0]
    assert spans(path, building_rows="height=7") == [(0, 7)]
    assert len(spans(path, building_rows="all")) == 2


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("b.parquet", {"is_underground": [False, True]}),
        ("b.geojson", {"is_underground": [None, True], "level": [-1, None]}),
        ("b.geojson", {"building": ["apartments", "yes"], "layer": [-1, -1], "parking": [None, "underground"]}),
        ("b.gpkg", {"num_floors": [None, 0], "num_floors_underground": [1, 2]}),
        ("b.gpkg", {"levels": [-9999, -2]}),
        ("b.gpkg", {"building": ["yes", "yes"], "other_tags": ['"layer"=>"-1"', '"location"=>"underground"']}),
    ],
)
def test_underground_structures_by_the_rule_of_openstreetmap(tmp_path, name, columns):
    outlines = read(write(tmp_path / name, columns), default_height=9)
    assert (outlines.underground, [round(item.shape.centroid.x) for item in outlines.items]) == (1, [0])


@pytest.mark.parametrize(
    ("columns", "crs", "given", "option", "value", "expected"),
    [
        (
            {"MIN_HEIGHT": [17], "AVG_HEIGHT": [20]},
            4326,
            {"height_column": "AVG_HEIGHT"},
            "base_column",
            "none",
            (0, 20),
        ),
        ({"min_height": [17], "height": [20], "max_height": [22]}, 4326, {}, "base_column", "min_height", (17, 20)),
        ({"min_height": [17] * 5, "height": [20] * 5}, 4326, {}, "base_column", "none", (0, 20)),
        ({"base_height": [410], "height": [20]}, 4326, {}, "base_column", "none", (0, 20)),
        ({"height": [100], "height_m": [30.5]}, 4326, {}, "height_column", "height_m", (0, 30.5)),
        ({"HEIGHT": [100]}, US_FEET, {}, "height_unit", "ft", (0, 30.48)),
        ({"HEIGHT": [100]}, US_FEET, {}, "height_unit", "m", (0, 100)),
        ({"roof_ft": [100]}, 4326, {"height_column": "roof_ft"}, "height_unit", "ft", (0, 30.48)),
        ({"height": [100], "units": ["Feet"]}, 4326, {}, "height_unit", "ft", (0, 30.48)),
        ({"height": [9, 7], "type": ["building", "house"]}, 4326, {}, "building_rows", "type=h*", (0, 7)),
    ],
)
def test_what_is_ambiguous_is_refused_and_an_option_settles_it(tmp_path, columns, crs, given, option, value, expected):
    path = write(tmp_path / "b.gpkg", columns, crs)
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')}"):
        read(path, **given)
    assert spans(path, **given, **{option: value})[0] == pytest.approx(expected)


def test_what_is_plain_needs_no_option(tmp_path):
    assert spans(write(tmp_path / "a.gpkg", {"height": [30], "min_height": [20]})) == [(20, 30)]
    assert spans(write(tmp_path / "b.gpkg", {"height_m": [30]}, US_FEET)) == [(0, 30)]
    assert spans(write(tmp_path / "c.gpkg", {"height": ["30 m"]}, US_FEET)) == [(0, 30)]
