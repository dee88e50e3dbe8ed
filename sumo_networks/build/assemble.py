"""From a map or a SUMO scenario to a site."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from startwin_core.errors import InputError
from startwin_core.storage import atomic_path, require_unused
from sumo_networks.build import fit, placement
from sumo_networks.build.building_files import is_table, read_outlines
from sumo_networks.build.options import BuildOptions, Place
from sumo_networks.build.sources import Source, open_source
from sumo_networks.buildings import Buildings
from sumo_networks.frame import Frame
from sumo_networks.heights import usual_height_m
from sumo_networks.outlines import Outline, Outlines, to_prisms, typical_height_m
from sumo_networks.roads import read_roads
from sumo_networks.scenarios.fcd import CAR_LENGTH_M, Fcd, roof_xy
from sumo_networks.scenarios.fcd_cars import cars_of_fcd
from sumo_networks.site import FCD_FILE, MARGIN_M, NET_FILE, Findings, Site, SiteInfo, in_area, load_site

OSM_ATTRIBUTION = "Map data © OpenStreetMap contributors (ODbL)"
ROAD_MARGIN_M = 60.0
MIN_ROAD_M = 100.0
CARS_AT_500_M, ROAD_FOR_A_CAR_M = 30, 150.0


def build_site(
    path: Path, out: Path, options: BuildOptions, finish: Callable[[Site], None] = lambda site: None
) -> Site:
    """Build a site at `out`, which appears only once it is whole. `finish` may add to the folder before then."""
    require_unused(out)
    for given in filter(None, (path, options.buildings, options.fcd)):
        if not given.exists():
            raise InputError(f"{given} does not exist.")
    with atomic_path(out) as folder:
        folder.mkdir()
        site = _assemble(path, folder, options.model_copy(update={"name": options.name or out.resolve().name}))
        site.save()
        finish(site)
    return load_site(out.resolve())


def _assemble(path: Path, folder: Path, options: BuildOptions) -> Site:
    source = open_source(path, options, folder)
    if not len(source.road_lines):
        raise InputError(f"{path} holds no roads that cars can use.")
    outlines = read_outlines(options.buildings, source.frame, options) if options.buildings else source.outlines()
    if options.buildings or (outlines.items and not source.from_osm):
        fit.require_nearby(outlines, source, options.buildings or path)
    fcd, fcd_notes = cars_of_fcd(options.fcd, source, options) if options.fcd else (None, ())
    cars_xy_m = fcd.xy if fcd else source.cars_xy_m
    _refuse_idle_options(options, own_traffic=cars_xy_m is not None)

    size_m = options.size
    corner_m = _center(source, cars_xy_m, outlines, options) - size_m / 2
    frame, area = source.frame.moved_to(corner_m), shapely.box(0, 0, size_m, size_m)
    region = shapely.box(*corner_m, *(corner_m + size_m))
    _require_roads(shapely.length(shapely.intersection(source.road_lines, region)).sum(), source, path)
    source.write_network(region.buffer(ROAD_MARGIN_M, join_style="mitre"))
    roads = read_roads(folder / NET_FILE)
    lanes = shapely.transform(roads.lanes, frame.from_net)
    road_xy_m, lengths_m = placement.along(shapely.transform(roads.lines, frame.from_net))
    road_xy_m, road_m = road_xy_m[in_area(road_xy_m, size_m)], lengths_m[in_area(road_xy_m, size_m)].sum()
    _require_roads(road_m, source, path)
    busy_xy_m = road_xy_m if cars_xy_m is None else (cars_xy_m - corner_m)[in_area(cars_xy_m - corner_m, size_m)]
    if not len(busy_xy_m):
        raise InputError("None of the vehicles enters the service area. Choose another --center, or leave it out.")

    outlines.transform(lambda xy: xy - corner_m)
    buildings, findings = _buildings(outlines, area, options, road_m, source.notes + fcd_notes)
    if options.buildings or not source.from_osm:
        fit.require_aligned(buildings, road_xy_m, options.buildings or path)
    if fcd:
        _save_fcd(replace(fcd, xy=fcd.xy - corner_m), size_m, folder / FCD_FILE)
    bs_xy_m = _chosen(options.bs, "--bs", frame, size_m) or placement.roadside_bs(lanes, busy_xy_m, buildings, size_m)
    start_xy_m = _chosen(options.uav_start, "--uav-start", frame, size_m) or placement.open_sky_start(
        road_xy_m, buildings, size_m
    )
    info = SiteInfo(
        name=str(options.name),
        size_m=size_m,
        bs_xy_m=tuple(np.round(bs_xy_m, 2)),
        uav_start_xy_m=tuple(np.round(start_xy_m, 2)),
        left_hand=roads.left_hand,
        demand="fcd" if fcd else "generated" if cars_xy_m is None else "scenario",
        period_s=source.period_s,
        cars=options.cars or _usual_cars(size_m, road_m),
        frame=frame,
        attribution=OSM_ATTRIBUTION if source.from_osm or outlines.from_osm else "",
        findings=findings,
    )
    return Site(folder, info, buildings, lanes[shapely.dwithin(lanes, area, MARGIN_M)])


def _refuse_idle_options(options: BuildOptions, own_traffic: bool) -> None:
    for name in ("building_rows", "height_column", "base_column", "height_unit"):
        if getattr(options, name) and not (options.buildings and is_table(options.buildings)):
            raise InputError(f"--{name.replace('_', '-')} needs a GIS file in --buildings.")
    if own_traffic and options.cars:
        raise InputError("--cars sets generated traffic, but this source brings its own.")
    if not own_traffic and (options.begin is not None or options.end is not None):
        raise InputError("--begin and --end choose a period of a scenario or of --fcd; this source has no traffic.")


def _usual_cars(size_m: float, road_m: float) -> int:
    """More in a larger area, as far as its roads can take them."""
    return round(min(CARS_AT_500_M * size_m / 500, max(CARS_AT_500_M, road_m / ROAD_FOR_A_CAR_M)))


def _center(source: Source, cars_xy_m: NDArray | None, outlines: Outlines, options: BuildOptions) -> NDArray:
    if options.center:
        return (
            options.center.in_frame(source.frame)
            if options.center.in_degrees
            else source.frame.from_net(options.center.xy)
        )
    if cars_xy_m is None:
        return placement.densest_center(placement.along(source.road_lines), outlines.shapes, options.size, 1)
    # Generated traffic fills any area. A user's own may be thin, so it counts for more.
    return placement.densest_center((cars_xy_m, np.ones(len(cars_xy_m))), outlines.shapes, options.size, 4)


def _require_roads(road_m: float, source: Source, path: Path) -> None:
    if road_m >= MIN_ROAD_M:
        return
    corners = np.reshape(shapely.total_bounds(source.road_lines), (2, 2))
    if source.frame.projection:
        span = " to ".join(f"{lat:.4f},{lon:.4f}" for lon, lat in source.frame.to_crs(corners))
    else:
        span = " to ".join(f"{x:.0f}m,{y:.0f}m" for x, y in corners)
    raise InputError(
        f"The service area is outside the map, or has under {MIN_ROAD_M:g} m of road for cars. "
        f"The roads of {path} run from {span}: choose a --center there."
    )


def _chosen(place: Place | None, option: str, frame: Frame, size_m: float) -> tuple[float, ...] | None:
    if place is None:
        return None
    xy_m = place.in_frame(frame)
    if not in_area(xy_m, size_m):
        raise InputError(f"{option} is at {xy_m[0]:.0f}m,{xy_m[1]:.0f}m, outside the service area (0 to {size_m:g} m).")
    return tuple(xy_m)


def _buildings(
    outlines: Outlines, area: shapely.Geometry, options: BuildOptions, road_m: float, notes: tuple[str, ...]
) -> tuple[Buildings, Findings]:
    """The prisms in and around the service area, and the account of the whole map."""
    gap_m = shapely.distance(outlines.shapes, area)
    nearby = [item for item, gap in zip(outlines.items, gap_m, strict=True) if gap <= MARGIN_M]
    typical_m = options.default_height or typical_height_m(nearby)

    def assume_m(item: Outline) -> float:
        return options.default_height or usual_height_m(item.kind) or typical_m

    buildings = to_prisms(nearby, assume_m)
    whole = np.array([not item.is_part for item in outlines.items], dtype=bool)
    unknown = np.array([item.top_m is None for item in outlines.items], dtype=bool)
    notes += outlines.notes
    if not outlines.items:
        notes += ("The source has no buildings, so nothing is blocked. Add some with --buildings.",)
    elif gap_m.min() > 0:
        notes += (
            f"No building is in the service area, so nothing is blocked; the nearest is {gap_m.min():.0f} m away.",
        )
    return buildings, Findings(
        buildings=int(whole.sum()),
        building_parts=int((~whole).sum()),
        buildings_in_area=int((whole & (gap_m == 0)).sum()),
        buildings_lost=outlines.lost.total(),
        lost_because=dict(outlines.lost),
        heights_assumed=int((whole & unknown).sum()),
        assumed_height_m=typical_m if unknown.any() else None,
        tallest_m=max([*buildings.top_m, *(item.top_m or 0 for item in outlines.items)], default=0),
        tallest_in_area_m=buildings.top_m[shapely.intersects(buildings.footprints, area)].max(initial=0),
        road_km=round(road_m / 1000, 2),
        notes=notes,
    )


def _save_fcd(fcd: Fcd, size_m: float, path: Path) -> None:
    known = ~np.isnan(fcd.angle_deg)
    fcd = replace(fcd, xy=roof_xy(fcd.xy, np.nan_to_num(fcd.angle_deg), CAR_LENGTH_M * known))
    fcd.rows(in_area(fcd.xy, size_m)).save(path)
