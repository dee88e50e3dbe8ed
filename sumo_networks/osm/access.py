"""Whether OpenStreetMap's access tags let an ordinary car use a road."""

_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")
"""The most specific comes first, and overrules those after it."""
_CLOSED = {"no", "private", "permit", "agricultural", "forestry", "delivery", "emergency", "military", "bus", "psv"}


def open_to_cars(tags: dict[str, str]) -> dict[str, str] | None:
    """The road's tags, made one-way if cars may use only one direction. None if they may use neither."""
    forward, backward = _is_open(tags, "forward"), _is_open(tags, "backward")
    tags = {key: value for key, value in tags.items() if key not in _KEYS}  # netconvert would read `access` alone.
    if forward and backward:
        return tags
    oneway = tags.get("oneway", "yes" if tags.get("junction") == "roundabout" else "no")
    if forward and oneway != "-1":
        return tags | {"oneway": "yes"}
    if backward and oneway not in ("yes", "true", "1"):
        return tags | {"oneway": "-1"}
    return None


def _is_open(tags: dict[str, str], direction: str) -> bool:
    value = next((tags[name] for key in _KEYS for name in (f"{key}:{direction}", key) if name in tags), "yes")
    return not {item.strip() for item in value.lower().split(";")} <= _CLOSED
