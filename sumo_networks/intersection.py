"""The recipe of the built-in site. `python -m sumo_networks.intersection FOLDER` writes it again."""

import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

from sumo_networks.buildings import Buildings
from sumo_networks.programs import convert_network
from sumo_networks.roads import read_roads
from sumo_networks.site import BUILT_IN, NET_FILE, Findings, Site, SiteInfo

STREETS_M = (7, 250, 493)
CORNERS_M = (18, 93, 168, 268, 343, 418)
BLOCK_M = 64
HEIGHTS_M = (  # Rows run from south to north.
    (20, 9, 20, 14, 11, 20),
    (14, 24, 22, 17, 21, 16),
    (10, 25, 19, 10, 21, 27),
    (26, 24, 12, 27, 21, 22),
    (24, 10, 25, 21, 16, 18),
    (9, 22, 19, 21, 11, 15),
)


def _write_network(path: Path) -> None:
    places = list(product(range(3), repeat=2))
    nodes = "".join(
        f'<node id="{i}{j}" x="{STREETS_M[i]}" y="{STREETS_M[j]}" '
        f'type="{"traffic_light" if i == j == 1 else "priority"}"/>'
        for i, j in places
    )
    edges = "".join(
        f'<edge id="{i}{j}-{k}{m}" from="{i}{j}" to="{k}{m}" numLanes="2" speed="22"/>'
        for (i, j), (k, m) in product(places, repeat=2)
        if abs(i - k) + abs(j - m) == 1
    )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "nodes.xml").write_text(f"<nodes>{nodes}</nodes>")
        (folder / "edges.xml").write_text(f"<edges>{edges}</edges>")
        options = "-n nodes.xml -e edges.xml --no-turnarounds --offset.disable-normalization"
        convert_network(options.split(), folder, path)


def build_intersection(folder: Path) -> Site:
    folder.mkdir(parents=True, exist_ok=True)
    _write_network(folder / NET_FILE)
    roads = read_roads(folder / NET_FILE)
    buildings = Buildings.of(
        [
            (shapely.box(x, y, x + BLOCK_M, y + BLOCK_M), 0.0, height_m)
            for y, row in zip(CORNERS_M, HEIGHTS_M, strict=True)
            for x, height_m in zip(CORNERS_M, row, strict=True)
        ]
    )
    findings = Findings(
        buildings=len(buildings),
        buildings_in_area=len(buildings),
        tallest_in_area_m=buildings.top_m.max(),
        tallest_m=buildings.top_m.max(),
        road_km=round(roads.lengths.sum() / 1000, 2),
    )
    info = SiteInfo(name=BUILT_IN, size_m=500, bs_xy_m=(40, 235), uav_start_xy_m=(250, 250), cars=60, findings=findings)
    site = Site(folder, info, buildings, roads.lanes)
    site.save()
    return site


if __name__ == "__main__":
    build_intersection(Path(sys.argv[1]))
