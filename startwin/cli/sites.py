"""The `site` commands."""

import json
import math
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from startwin.cli.options import AsJson, ConfigFile, Preset, Sets
from startwin_core.errors import InputError
from startwin_core.storage import atomic_path, require_unused

if TYPE_CHECKING:
    from sumo_networks.build.options import BuildOptions

app = typer.Typer(help="Build, inspect and trace sites.", no_args_is_help=True, rich_markup_mode=None)

SiteFolder = Annotated[str, Argument(metavar="SITE", help="A site's folder, or intersection.")]
Out = Annotated[Path, Option(metavar="SITE", help="The folder to make.")]
Size = Annotated[float | None, Option(metavar="METRES", help="The side of the service area. Default: 500.")]
Name = Annotated[str | None, Option(metavar="TEXT", help="Default: the folder's name.")]
Bs = Annotated[str | None, Option(metavar="PLACE", help="LAT,LON, or 40m,235m from the area's south-west corner.")]
UavStart = Annotated[str | None, Option(metavar="PLACE", help="As for --bs. Default: above the road at the centre.")]
LeftHand = Annotated[bool | None, Option("--left-hand/--right-hand", help="Default: by the map, or the country.")]
Cars = Annotated[int | None, Option(metavar="N", help="Cars in generated traffic. Default: 30 at the default --size.")]
DefaultHeight = Annotated[float | None, Option(metavar="METRES", help="For buildings without a height.")]
LevelHeight = Annotated[float | None, Option(metavar="METRES", help="The height of one storey. Default: 3.")]


@app.command()
def build(
    context: typer.Context,
    source: Annotated[Path, Argument(help=".osm, .osm.gz, .osm.bz2, .osm.pbf, .sumocfg or .net.xml.")],
    out: Out,
    buildings: Annotated[
        Path | None, Option(metavar="FILE", help="SUMO polygons, OSM, GeoJSON, GeoPackage, shapefile or GeoParquet.")
    ] = None,
    center: Annotated[
        str | None,
        Option(metavar="LAT,LON", help="Or 900m,400m in a network's coordinates. Default: the densest area."),
    ] = None,
    size: Size = None,
    name: Name = None,
    bs: Bs = None,
    uav_start: UavStart = None,
    left_hand: LeftHand = None,
    cars: Cars = None,
    default_height: DefaultHeight = None,
    level_height: LevelHeight = None,
    height_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of --buildings that holds heights.")
    ] = None,
    base_column: Annotated[
        str | None, Option(metavar="NAME|none", help="The column that holds the open space under a building.")
    ] = None,
    height_unit: Annotated[str | None, Option(metavar="m|ft", help="The unit of those columns. Default: m.")] = None,
    building_rows: Annotated[
        str | None, Option(metavar="COLUMN=A,B|all", help="The rows that are buildings. Default: as the file says.")
    ] = None,
    fcd: Annotated[
        Path | None, Option(metavar="FILE", help="Take the traffic from SUMO floating-car data: XML, CSV or Parquet.")
    ] = None,
    begin: Annotated[
        float | None, Option(metavar="SECONDS", help="Where to start in a scenario's or FCD's time.")
    ] = None,
    end: Annotated[
        float | None, Option(metavar="SECONDS", help="Where to stop. A scenario's default: at most an hour later.")
    ] = None,
) -> None:
    """Build a site from a map or a SUMO scenario."""
    _build(source, out, _options(context.params))


@app.command()
def download(
    context: typer.Context,
    center: Annotated[str, Option(metavar="LAT,LON", help="The centre of the service area.")],
    out: Out,
    size: Size = None,
    server: Annotated[
        str, Option(metavar="URL", envvar="STARTWIN_OVERPASS", help="An Overpass interpreter.")
    ] = "https://overpass-api.de/api/interpreter",
    name: Name = None,
    bs: Bs = None,
    uav_start: UavStart = None,
    left_hand: LeftHand = None,
    cars: Cars = None,
    default_height: DefaultHeight = None,
    level_height: LevelHeight = None,
) -> None:
    """Download an area of OpenStreetMap and build a site from it."""
    from startwin.text.terminal import tell
    from sumo_networks.osm.download import download_osm, overpass_query

    options = _options(context.params)
    if options.center is None or not options.center.in_degrees:
        raise InputError("Give --center as LAT,LON.")
    require_unused(out)
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "download.osm"
        tell(f"Downloading from {server}")
        download_osm(overpass_query(*options.center.xy, options.size), server, path, tell)
        try:
            _build(path, out, options, keep_source=True)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the server's answer")) from None


@app.command()
def info(site: SiteFolder, as_json: AsJson = False) -> None:
    """Say what a site's build found, assumed and lost."""
    from startwin.text.site_summary import site_facts, site_summary
    from sumo_networks.site import load_site

    print(json.dumps(site_facts(load_site(site)), indent=2) if as_json else site_summary(load_site(site)))


@app.command()
def los(
    site: SiteFolder,
    rays: Annotated[Path, Argument(metavar="RAYS.csv", help="Columns lat1,lon1,h1,lat2,lon2,h2 or x1,y1,h1,x2,y2,h2.")],
) -> None:
    """Print each ray's row with a column `blocked`, 0 or 1."""
    from startwin.text.rays import answer_rays
    from sumo_networks.site import load_site

    answer_rays(load_site(site), rays, sys.stdout)


@app.command()
def trace(
    site: SiteFolder,
    preset: Preset = None,
    config_file: ConfigFile = None,
    sets: Sets = None,
    spacing: Annotated[
        float | None, Option(metavar="METRES", min=2, max=5000, help="Of the grid of UAV places. Default: 16.")
    ] = None,
    rays: Annotated[
        int | None, Option(metavar="N", min=100, max=10_000_000, help="From each of those places. Default: 1000000.")
    ] = None,
) -> None:
    """Trace a site with Sionna RT, for channel.law=traced. The settings give the carrier and the heights."""
    from startwin.config.compose import ConfigRequest

    if math.isnan(spacing or 0):
        raise InputError("--spacing must be a number.")
    config = ConfigRequest(preset, config_file, site, None, sets or ()).resolve(channel={"law": "traced"})
    from startwin.playing.tracing import trace_site
    from startwin.text.site_summary import traces_summary
    from sumo_networks.site import load_site

    trace_site(config, spacing, rays)
    print(traces_summary(load_site(site)))


@app.command()
def export(
    site: SiteFolder,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="The folder to make. Default: SITE/sionna.")] = None,
) -> None:
    """Write a site as a scene that Sionna RT opens."""
    from sumo_networks.site import load_site
    from sumo_networks.tracing.export import SCENE_FILE, write_scene

    loaded = load_site(site)
    require_unused(out := out or Path(f"{site}-sionna" if loaded.is_built_in else f"{site}/sionna"))
    with atomic_path(out) as draft:
        write_scene(loaded, draft)
    print(out / SCENE_FILE)


def _options(given: dict[str, Any]) -> "BuildOptions":
    from sumo_networks.build.options import BuildOptions

    chosen = {name: value for name, value in given.items() if name in BuildOptions.model_fields and value is not None}
    return BuildOptions.parse(chosen, "options")


def _build(source: Path, out: Path, options: "BuildOptions", keep_source: bool = False) -> None:
    from startwin.pictures.painter import preview_painter

    with preview_painter() as paint:
        from startwin.text.site_summary import site_summary
        from sumo_networks.build.assemble import build_site
        from sumo_networks.site import Site

        def finish(site: Site) -> None:
            paint(site)
            if keep_source:  # Building again with other options then needs no second download.
                shutil.copyfile(source, site.folder / "source.osm")

        print(site_summary(build_site(source, out, options, finish)))
