"""Which side of the road traffic keeps to, found offline."""

from importlib.resources import files

from sumo_networks.osm.file import OsmMap

_KEEP_LEFT = (  # ISO 3166 codes.
    "AG AI AU BB BD BM BN BS BT BW CC CK CX CY DM FJ FK GB GD GG GS GY HK ID IE IM IN JE JM JP KE KI KN KY LC LK LS MO "
    "MS MT MU MV MW MY MZ NA NF NP NR NU NZ PG PK PN SB SC SG SH SR SZ TC TH TK TL TO TT TV TZ UG VC VG VI WS ZA ZM ZW"
)
# Northern Vietnam, which keeps right, shares Thailand's time zone: its latitudes, and the longitude where it begins.
_NORTH_VIETNAM = (((20.5, 90.0), 102.0), ((18.5, 20.5), 103.8), ((17.0, 18.5), 105.0), ((14.0, 17.0), 106.0))


def keeps_left(osm: OsmMap, road_ways: list[int], lon: float, lat: float) -> bool:
    """By the map's `driving_side` tags, or else by the country. A few tagged roads are exceptions, not the rule."""
    on_roads = [side for way in road_ways if (side := osm.way_tags[way].get("driving_side")) in ("left", "right")]
    if len(on_roads) >= len(road_ways) / 4:
        return on_roads.count("left") > len(on_roads) / 2
    if osm.driving_sides in ({"left"}, {"right"}):
        return osm.driving_sides == {"left"}
    return country_at(lon, lat) in _KEEP_LEFT.split()


def country_at(lon: float, lat: float) -> str | None:
    """The country of the time zone at this place."""
    import tzfpy

    zone = tzfpy.get_tz(lon, lat)
    if zone == "Asia/Bangkok" and any(south <= lat < north and lon > west for (south, north), west in _NORTH_VIETNAM):
        return "VN"
    rows = (line.split("\t") for line in (files("tzdata") / "zoneinfo/zone.tab").read_text("utf-8").splitlines())
    return next((row[0] for row in rows if row[2:3] == [zone]), None)
