"""Small maps and scenarios that the tests write for themselves."""

from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest

from bridge.blockage.rays import Blockage
from sumo_networks.build.assemble import build_site
from sumo_networks.build.options import BuildOptions
from sumo_networks.location import local_frame
from sumo_networks.programs import run_program

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real maps are not in ../shared/data")
LON, LAT = 8.0, 50.0


class Town:
    """An OpenStreetMap file under construction. Places are metres from its centre; streets cross every 200 m."""

    def __init__(self, lon=LON, lat=LAT, sign=1, streets=True, **road_tags):
        self.frame, self.center, self.sign = local_frame(lon, lat), f"{lat},{lon}", sign
        self.nodes, self.ways, self.relations, self.missing = {}, [], [], set()
        for across in (-200, 0, 200) if streets else ():
            self.way([(along, across) for along in (-200, 0, 200)], {"highway": "residential", **road_tags})
            self.way([(across, along) for along in (-200, 0, 200)], {"highway": "residential", **road_tags})

    def way(self, points, tags=None, extra=""):
        refs = "".join(
            f'<nd ref="{self.nodes.setdefault(point, self.sign * (len(self.nodes) + 1))}"/>' for point in points
        )
        number = self.sign * (len(self.ways) + 1)
        self.ways.append(f'<way id="{number}" version="1" {extra}>{refs}{_tags(tags)}</way>')
        return number

    def block(self, x, y, half=15, tags=None, extra=""):
        return self.way(square(x, y, half), {"building": "yes"} if tags is None else tags, extra)

    def relation(self, outer, inner, tags):
        members = [(way, "outer") for way in outer] + [(way, "inner") for way in inner]
        text = "".join(f'<member type="way" ref="{way}" role="{role}"/>' for way, role in members)
        number = self.sign * (len(self.relations) + 1)
        self.relations.append(
            f'<relation id="{number}" version="1">{text}{_tags({"type": "multipolygon", **tags})}</relation>'
        )

    def text(self, reverse=False):
        nodes = [
            '<node id="{}" version="1" lon="{:.7f}" lat="{:.7f}"/>'.format(number, *self.frame.to_crs(point))
            for point, number in self.nodes.items()
            if point not in self.missing
        ]
        items = nodes + self.ways + self.relations
        return '<osm version="0.6">\n' + "\n".join(reversed(items) if reverse else items) + "\n</osm>\n"

    def write(self, path, reverse=False):
        path.write_text(self.text(reverse), encoding="utf-8")
        return path

    def build(self, folder, reverse=False, **options):
        return build(self.write(folder / "town.osm", reverse), folder / "site", center=self.center, **options)

    def blocked(self, site, start, end):
        ends = np.array([start, end], dtype=float)
        ends[:, :2] = site.info.frame.from_crs(self.frame.to_crs(ends[:, :2]))
        return bool(Blockage(site.buildings).blocks(ends[:1], ends[1:])[0])

    def stands(self, site, x, y, height):
        """Whether something is at this point."""
        return self.blocked(site, (x, y - 1, height), (x, y + 1, height))


def square(x, y, half):
    return [(x + half * dx, y + half * dy) for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))]


def _tags(tags):
    return "".join(f"<tag k={quoteattr(key)} v={quoteattr(value)}/>" for key, value in (tags or {}).items())


def build(source, out, **options):
    return build_site(source, out, BuildOptions(**options))


def make_net(folder, *options):
    """Edges are named by street and block: "3#0" and "3#1" run east through the centre."""
    Town().write(folder / "grid.osm")
    run_program("netconvert", "--osm-files", "grid.osm", "-o", "grid.net.xml", *options, cwd=folder)
    return folder / "grid.net.xml"


BUSY = """
    <vType id="bus" length="12" vClass="bus"/>
    <flow id="east" from="3#0" to="3#1" begin="0" end="400" period="5"/>
    <flow id="west" from="-1#1" to="-1#0" begin="0" end="400" period="5"/>
    <flow id="line" type="bus" from="5#0" to="5#1" begin="0" end="400" period="10"/>
"""


def make_scenario(folder, net, routes=BUSY, additional="", options=""):
    folder.mkdir(exist_ok=True)
    (folder / "grid.net.xml").write_bytes(net.read_bytes())
    (folder / "my routes.rou.xml").write_text(f"<routes>{routes}</routes>")
    (folder / "more.add.xml").write_text(f"<additional>{additional}</additional>")
    files = '<net-file value="grid.net.xml"/><route-files value="my routes.rou.xml"/>'
    files += '<additional-files value="more.add.xml"/>'
    (folder / "town.sumocfg").write_text(f"<configuration>{files}{options}</configuration>")
    return folder / "town.sumocfg"
