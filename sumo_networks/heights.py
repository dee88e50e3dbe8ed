"""Building heights from OpenStreetMap's tags, as people type them."""

import re
from collections.abc import Mapping

Tags = Mapping[str, str]
FOOT_M = 0.3048
MAX_HEIGHT_M = 1000.0
_NUMBER = r"(\d+(?:[.,]\d*)?|\.\d+)"
_METRES = re.compile(rf"{_NUMBER}\s*(?:m\.?|met(?:er|re)s?|м|米)?")
_FEET = re.compile(
    rf"{_NUMBER}\s*(?:['\u2019\u2032]|ft\.?|feet|foot)\s*(?:{_NUMBER}\s*(?:[\"\u201d\u2033]|''|in\.?)?)?"
)
_LOW_KINDS_M = dict.fromkeys(("garage", "garages", "shed", "hut", "kiosk", "cabin", "carport", "toilets"), 3.0)
_KIND_HEIGHTS_M = _LOW_KINDS_M | {
    "roof": 5.0,
    "bungalow": 5.0,
    "house": 7.0,
    "detached": 7.0,
    "semidetached_house": 7.0,
}
_ABSENT = {"no", "none", "proposed", "demolished", "razed", "destroyed", "removed"}


def parse_length_m(text: str | None) -> float | None:
    """`12`, `12 m`, `12,5`, `40 ft` or `40'6"`; of several, such as `10;20`, the largest. None if it is no length."""
    lengths = []
    for item in re.split(r";|(?<=\d)\s*-\s*(?=\d)", (text or "").lower()):
        item = item.strip().lstrip("~")
        if metres := _METRES.fullmatch(item):
            lengths.append(float(metres[1].replace(",", ".")))
        elif feet := _FEET.fullmatch(item):
            lengths.append((float(feet[1].replace(",", ".")) + float((feet[2] or "0").replace(",", ".")) / 12) * FOOT_M)
    return max((length for length in lengths if length <= MAX_HEIGHT_M), default=None)


def top_m(tags: Tags, level_m: float) -> float | None:
    """The height of the roof above the ground, if the tags tell."""
    if height_m := parse_length_m(tags.get("height")) or parse_length_m(tags.get("building:height")):
        return height_m
    if levels := parse_length_m(tags.get("building:levels")):
        roof_m = parse_length_m(tags.get("roof:height")) or (parse_length_m(tags.get("roof:levels")) or 0) * level_m
        return min(levels * level_m + roof_m, MAX_HEIGHT_M)
    return None


def base_m(tags: Tags, level_m: float) -> float:
    """The height of the open space under the building."""
    given_m = parse_length_m(tags.get("min_height"))
    return (parse_length_m(tags.get("building:min_level")) or 0) * level_m if given_m is None else given_m


def usual_height_m(kind: str) -> float | None:
    """The height of a kind of building that is low wherever it stands."""
    return _KIND_HEIGHTS_M.get(kind)


def kind_of(tags: Tags, key: str) -> str | None:
    """The value of `building` or `building:part`, unless it says that nothing stands there."""
    kind = tags.get(key, "no").lower()
    return None if kind in _ABSENT else kind


def is_underground(tags: Tags) -> bool:
    if tags.get("location") in ("underground", "underwater"):
        return True
    below = tags.get("layer", "").startswith("-") or tags.get("parking") == "underground"
    no_levels = tags.get("building:levels") == "0" and "building:levels:underground" in tags
    return (below or no_levels or tags.get("building:levels", "").startswith("-")) and top_m(tags, 1) is None
