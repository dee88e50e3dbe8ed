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
_TRUE = ("yes", "true", "t", "1")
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
    if height_m := _given_height_m(tags):
        return height_m
    if levels := parse_length_m(tags.get("building:levels")):
        roof_m = parse_length_m(tags.get("roof:height")) or (parse_length_m(tags.get("roof:levels")) or 0) * level_m
        return min(levels * level_m + roof_m, MAX_HEIGHT_M)
    return None


def base_m(tags: Tags, level_m: float) -> float | None:
    """The height of the open space under the building, if the tags tell."""
    if (given_m := parse_length_m(tags.get("min_height"))) is not None:
        return given_m
    levels = parse_length_m(tags.get("building:min_level"))
    return None if levels is None else levels * level_m


def is_bridge(tags: Tags) -> bool:
    kinds = kind_of(tags, "building"), kind_of(tags, "building:part")
    return "bridge" in kinds or tags.get("bridge", "").lower() in (*_TRUE, "covered")


def has_height(tags: Tags) -> bool:
    """Whether `top_m` is a measured height, and not a count of storeys."""
    return bool(_given_height_m(tags))


def _given_height_m(tags: Tags) -> float | None:
    return parse_length_m(tags.get("height")) or parse_length_m(tags.get("building:height"))


def usual_height_m(kind: str) -> float | None:
    """The height of a kind of building that is low wherever it stands."""
    return _KIND_HEIGHTS_M.get(kind)


def kind_of(tags: Tags, key: str) -> str | None:
    """The value of `building` or `building:part`, unless it says that nothing stands there."""
    kind = tags.get(key, "no").lower()
    return None if kind in _ABSENT else kind


def is_underground(tags: Tags) -> bool:
    """One rule for every format. `layer` only orders what overlaps, so it is no sign by itself."""
    if tags.get("location", "").lower() in ("underground", "underwater"):
        return True
    if any(tags.get(key, "").lower() in _TRUE for key in ("is_underground", "underground")):
        return True
    if top_m(tags, 1) is not None:
        return False
    kind, levels = kind_of(tags, "building"), tags.get("building:levels", "")
    if kind == "parking" and tags.get("layer", "").startswith("-"):
        return True
    if tags.get("parking") == "underground" and kind in (None, "yes", "parking", "garage", "garages"):
        return True  # Any other kind of building merely has a car park under it.
    only_basements = levels == "0" and parse_length_m(tags.get("building:levels:underground"))
    return bool(only_basements or re.fullmatch("-[1-9]", levels))
