"""Overpass's `out geom`, which writes coordinates into ways and relations in place of listing nodes and members."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from sumo_networks.xml_files import elements

_FIRST_NEW_ID = 2**60


def has_geometry(element: Element) -> bool:
    return any("lat" in point.attrib for point in element.iter("nd"))


def write_with_nodes(path: Path, copy: Path) -> None:
    """Write the same map as ordinary OpenStreetMap XML, though in no order."""
    with copy.open("w", encoding="utf-8") as file:
        file.write('<osm version="0.6">\n')
        file.writelines(tostring(element, "unicode") for element in _objects(path))
        file.write("</osm>\n")


def _objects(path: Path) -> Iterator[Element]:
    new_ids = map(str, count(_FIRST_NEW_ID))
    node_at: dict[tuple[str, str], str] = {}
    ways: set[str] = set()
    member_ways: dict[str, Element] = {}

    def nodes_of(way: Element) -> Iterator[Element]:
        """Points without an id are one node where they coincide. `out geom(box)` gives no place outside the box."""
        for point in way.findall("nd"):
            if "lat" in point.attrib:
                place = point.attrib.pop("lat"), point.attrib.pop("lon", "")
                ref = point.get("ref") or node_at.get(place) or next(new_ids)
                if node_at.get(place) != ref:
                    node_at[place] = ref
                    yield Element("node", id=ref, lat=place[0], lon=place[1])
                point.set("ref", ref)
            elif "ref" not in point.attrib:
                point.set("ref", next(new_ids))

    for element in islice(elements(path), 1, None):
        if element.tag not in ("node", "way", "relation"):
            continue
        element[:] = [child for child in element if child.tag in ("nd", "member", "tag")]
        if element.tag == "way":
            ways.add(element.get("id", ""))
            yield from nodes_of(element)
        for member in element.findall("member"):
            if len(member):
                member_ways[member.get("ref", "")] = way = Element("way", id=member.get("ref", ""))
                way.extend(member.findall("nd"))
                del member[:]
        yield element
    for name, way in member_ways.items():
        if name not in ways:
            yield from nodes_of(way)
            yield way
