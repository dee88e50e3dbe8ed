"""`site build` beside SUMO's own tools on the same extract, and on that extract tiled ten times.

Usage: python benchmarks/site_build.py EXTRACT...
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import osmium
from timing import STARTWIN, measure

from sumo_networks.osm.file import osm_format
from sumo_networks.programs import data_variables, program, sumo_home

REPEATS, TILES, TILE_DEG = 3, 10, 0.04
NETCONVERT = (
    "--keep-edges.by-vclass passenger --geometry.remove --junctions.join --tls.guess-signals --tls.discard-simple"
)


def stock_seconds(xml: Path, folder: Path) -> float:
    """netconvert, polyconvert and randomTrips.py, each with its defaults. Converting to XML first is not counted."""
    commands = [
        [program("netconvert"), "--osm-files", xml, *NETCONVERT.split(), "-o", "net.xml"],
        [program("polyconvert"), "--osm-files", xml, "-n", "net.xml", "-o", "poly.xml"],
        [sys.executable, sumo_home() / "tools" / "randomTrips.py", "-n", "net.xml", "-o", "trips.xml"],
    ]
    return sum(measure(*command, cwd=folder, variables=data_variables())[0] for command in commands)


def rewrite(extract: Path, out: Path, tiles: int) -> Path:
    """The extract in `out`'s format, repeated eastwards."""
    source = osmium.io.File(str(extract), osm_format(extract))
    with osmium.SimpleWriter(out) as writer:
        for tile in range(tiles):
            shift = tile * 10**11
            for item in osmium.FileProcessor(source):
                if item.is_node():
                    changes = {"location": (item.lon + tile * TILE_DEG, item.lat)}
                elif item.is_way():
                    changes = {"nodes": [node.ref + shift for node in item.nodes]}
                else:
                    changes = {"members": [(member.type, member.ref + shift, member.role) for member in item.members]}
                writer.add(item.replace(id=item.id + shift, **changes))
    return out


def main() -> None:
    print("| Extract | Time over the stock tools' | Time when tiled | Peak memory when tiled |\n|---|---|---|---|")
    for extract in (Path(name).resolve() for name in sys.argv[1:]):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            xml, tiled = rewrite(extract, folder / "map.osm", 1), rewrite(extract, folder / "tiled.osm.pbf", TILES)
            pairs = [
                (
                    measure(*STARTWIN, "site", "build", extract, "--out", f"site{turn}", cwd=folder)[0],
                    stock_seconds(xml, folder),
                )
                for turn in range(REPEATS)
            ]
            ours, stock = map(median, zip(*pairs, strict=True))
            large, megabytes = measure(*STARTWIN, "site", "build", tiled, "--out", "large", cwd=folder)
        print(f"| {extract.name} | {ours / stock:.2f}x | {large / ours:.1f}x | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
