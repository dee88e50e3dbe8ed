"""Refusing settings that would be ignored, or that the model cannot honour.

Only what a user asks for now is refused. What a stored run holds already is played as it was.
"""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from startwin_core.errors import InputError
from startwin_core.trees import flatten
from sumo_networks.site import load_site
from twin.conditions import LAW_NEEDS, MODEL_NEEDS, law_faults
from twin.settings import TwinSettings

_GENERATED = "episode.warm_up_s vehicles.obey_limits"


def matching(keys: Iterable[str], patterns: str) -> list[str]:
    return [key for key in keys if any(fnmatchcase(key, pattern) for pattern in patterns.split())]


def meant_keys(asked: Mapping[str, Any], usual: TwinSettings, singly: Iterable[str] = ()) -> set[str]:
    """The keys that were given to some end: those with another value than in `usual`, and those typed `singly`.

    So a file may spell out defaults, and any switch may be turned off that is off already.
    """
    defaults, values = flatten(usual.model_dump(mode="json")), flatten(asked)
    return {key for key, value in values.items() if value != defaults.get(key) or (value and key in singly)}


def idle_settings(settings: TwinSettings, keys: Iterable[str], site: str | Path, own_law: bool) -> dict[str, str]:
    """Those of `keys` that cannot act, each with what it needs."""
    needs = MODEL_NEEDS + (() if own_law else LAW_NEEDS)
    idle = {key: need.what for need in needs for key in matching(keys, need.keys) if not need.is_met(settings)}
    if (of_traffic := matching(keys, _GENERATED)) and load_site(site).info.demand != "generated":
        idle |= dict.fromkeys(of_traffic, "a site with generated traffic")
    return idle


def refuse_idle(idle: Mapping[str, str], source: str = "") -> None:
    for key, need in sorted(idle.items()):
        raise InputError(f"{source}{': ' * bool(source)}{key} would change nothing: it needs {need}.")


class Usage:
    """A study's setting serves many schemes and points, and need act at only one of them."""

    def __init__(self) -> None:
        self._needs: dict[tuple[str, str], str] = {}
        self._acting: set[tuple[str, str]] = set()

    def note(self, source: str, keys: Iterable[str], idle: Mapping[str, str]) -> None:
        self._needs |= {(source, key): need for key, need in idle.items()}
        self._acting |= {(source, key) for key in keys if key not in idle}

    def refuse_unused(self) -> None:
        for source, key in sorted(self._needs.keys() - self._acting):
            refuse_idle({key: self._needs[source, key]}, source)


def refuse_faults(settings: TwinSettings, own_law: bool, stored: TwinSettings | None = None, source: str = "") -> None:
    for fault in _faults(settings, own_law):
        if stored is None or fault not in _faults(stored, own_law):
            raise InputError(f"{source}{': ' * bool(source)}{fault}.")


def _faults(settings: TwinSettings, own_law: bool) -> Iterator[str]:
    yield from () if own_law else law_faults(settings)
    if settings.episode.steps is None:
        yield (
            f"SUMO cannot keep an episode.slot_s of {settings.episode.slot_s:g}. "
            "Give whole milliseconds up to 1 s, and whole hundredths above"
        )
