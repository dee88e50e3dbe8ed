"""Buildings and their parts out of an OpenStreetMap file."""

import shapely

from sumo_networks.heights import kind_of
from sumo_networks.osm.file import OsmMap, Relation
from sumo_networks.outlines import Outlines

CUT, NO_MEMBERS, OPEN = (
    "cut by the edge of the extract",
    "members are missing from the file",
    "the outline is not closed",
)


def osm_outlines(osm: OsmMap, level_m: float) -> Outlines:
    """Shapes are in degrees."""
    outlines = Outlines(from_osm=True)
    spoken_for = set()
    for relation in osm.relations.values():
        tags = relation.tags
        outers = [way for kind, way, role in relation.members if kind == "w" and role != "inner"]
        if tags == {"type": "multipolygon"} and len(outers) == 1:  # The old style keeps the tags on the outer way.
            if isinstance(_relation_shape(osm, relation), str):
                continue
            tags = osm.way_tags.get(outers[0], {})
        elif tags.get("type") == "building":  # It only groups an outline and parts, which carry their own tags.
            continue
        keys = [key for key in ("building", "building:part") if kind_of(tags, key)]
        if keys:
            shape = _relation_shape(osm, relation)
            if not isinstance(shape, str) and len(outers) == 1 and keys[0] in osm.way_tags.get(outers[0], {}):
                spoken_for.add(outers[0])  # Tagged twice, it would fill the courtyard in.
                tags = osm.way_tags[outers[0]] | tags
            outlines.add_tagged(tags, shape, level_m)
    for way, tags in osm.way_tags.items():
        if way not in spoken_for and ("building" in tags or "building:part" in tags):
            outlines.add_tagged(tags, _way_shape(osm, way), level_m)
    return outlines


def _way_shape(osm: OsmMap, way: int) -> shapely.Geometry | str:
    rows = osm.rows(way)
    if len(rows) and rows.min() < 0:
        return CUT
    return shapely.polygons(osm.lon_lat[rows]) if len(rows) > 3 and rows[0] == rows[-1] else OPEN


def _relation_shape(osm: OsmMap, relation: Relation) -> shapely.Geometry | str:
    lines: dict[bool, dict[int, shapely.Geometry]] = {False: {}, True: {}}
    for kind, way, role in relation.members:
        if kind != "w":
            continue
        if way not in osm.way_spans:
            return NO_MEMBERS
        if (osm.rows(way) < 0).any():
            return CUT
        if len(osm.rows(way)) > 1:
            lines[role == "inner"][way] = shapely.linestrings(osm.lon_lat[osm.rows(way)])
    if not lines[False]:
        return NO_MEMBERS
    outers, inners = (_rings(list(lines[inner].values())) for inner in (False, True))
    if outers is None or inners is None:
        return OPEN
    # A building inside a courtyard is an outer ring within an inner one, so each ring loses only smaller ones.
    return shapely.union_all(
        [outer.difference(shapely.union_all([hole for hole in inners if hole.area < outer.area])) for outer in outers]
    )


def _rings(lines: list[shapely.Geometry]) -> list[shapely.Geometry] | None:
    """Join ways end to end into filled rings; None if one stays open."""
    rings = [line for line in lines if line.is_closed]
    pieces = shapely.MultiLineString([line for line in lines if not line.is_closed])
    rings += list(shapely.get_parts(shapely.line_merge(pieces)))
    if not all(ring.is_closed and len(ring.coords) > 3 for ring in rings):
        return None
    return [shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False) for ring in rings]
