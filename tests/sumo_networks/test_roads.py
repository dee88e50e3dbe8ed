"""Which roads a site keeps, and where its area lies on them."""

import numpy as np
import pytest

from sumo_networks.programs import run_program
from sumo_networks.roads import read_roads
from sumo_networks.site import NET_FILE
from tests.towns import Town, build


def corner_net(folder, far_z=0):
    """Two streets of 490 m, which meet in the north-east, at 490,490."""
    nodes = f'<node id="j" x="490" y="490"/><node id="w" x="0" y="490" z="{far_z}"/><node id="s" x="490" y="0"/>'
    edges = "".join(f'<edge id="{a}{b}" from="{a}" to="{b}"/>' for a, b in ("wj", "jw", "sj", "js"))
    (folder / "n.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "e.xml").write_text(f"<edges>{edges}</edges>")
    run_program("netconvert", "-n", "n.xml", "-e", "e.xml", "-o", "corner.net.xml", cwd=folder)
    return folder / "corner.net.xml"


def test_the_account_says_how_much_elevation_was_dropped(tmp_path):
    hilly = Town().text().split("\n")
    for line, elevation in ((1, "120"), (2, "180 m")):
        hilly[line] = hilly[line].replace("/>", f'><tag k="ele" v="{elevation}"/></node>')
    (tmp_path / "hill.osm").write_text("\n".join(hilly))
    for source in (corner_net(tmp_path, far_z=-60), tmp_path / "hill.osm"):
        assert "60 m of elevation" in build(source, tmp_path / source.suffix[1:]).info.findings.notes[0]
    assert "elevation" not in str(build(corner_net(tmp_path), tmp_path / "flat").info.findings.notes)


def test_generated_cars_keep_off_roads_that_are_closed_to_them(tmp_path):
    cases = [
        ({"access": "private"}, []),
        ({"motor_vehicle": "no"}, []),
        ({"vehicle": "agricultural;forestry"}, []),
        ({"access": "yes", "motorcar": "no"}, []),
        ({"oneway": "yes", "motor_vehicle:forward": "no"}, []),
        ({"motor_vehicle:forward": "no"}, [-1]),
        ({"access": "no", "motor_vehicle": "yes"}, [-1, 1]),
        ({"access": "destination"}, [-1, 1]),
    ]
    town = Town(streets=False)
    for row, (tags, _) in enumerate(cases):
        town.way([(-200, 20 * row), (200, 20 * row)], {"highway": "residential", **tags})
    site = town.build(tmp_path)
    directions = [[] for _ in cases]
    for line in read_roads(site.folder / NET_FILE).lines:
        start, *_, end = site.info.frame.from_net(line.coords) - 250
        directions[round(start[1] / 20)].append(np.sign(end[0] - start[0]))
    assert list(map(sorted, directions)) == [expected for _, expected in cases]
    assert "5 roads that are private" in site.info.findings.notes[0]


@pytest.mark.parametrize("blocks", [[], [(400, 100, 480, 480)], [(x, 450, x + 30, 480) for x in range(0, 480, 50)]])
def test_the_default_area_is_centred_on_what_it_holds(tmp_path, blocks):
    shapes = (f"{a},{b} {c},{b} {c},{d} {a},{d}" for a, b, c, d in blocks)
    text = "".join(f'<poly id="p" type="building" fill="1" shape="{shape}"/>' for shape in shapes)
    (tmp_path / "b.poly.xml").write_text(f"<additional>{text}</additional>")
    site = build(corner_net(tmp_path), tmp_path / "site", buildings=tmp_path / "b.poly.xml" if blocks else None)
    assert np.abs(np.array([site.info.bs_xy_m, site.info.uav_start_xy_m]) - 250).max() < 175
    assert site.info.frame.from_net((490, 490))[1] < 425
