"""The presets: what each changes in the model's defaults."""

from collections.abc import Mapping
from typing import Any

from startwin.trees import Tree, merge, nest
from sumo_networks.errors import InputError
from twin.settings import TwinSettings

PRESETS: dict[str, Tree] = {
    "urban": {},
    "paper": {
        "channel": {"blockage": "direct"},
        "radio": {"bs_height_m": 0.0, "eavesdropper_side": "user"},
        "vehicles": {"height_m": 0.0},
    },
    "3gpp": {"channel": {"law": "umi"}, "surface": {"elements": 1024, "element": "cosine"}},
}


def preset_values(name: Any) -> Tree:
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"There is no preset '{name}'. The presets are {', '.join(PRESETS)}.")
    return PRESETS[name]


def twin_settings(preset: str, changes: Mapping[str, Any]) -> TwinSettings:
    return TwinSettings.parse(
        merge(merge(TwinSettings().model_dump(), preset_values(preset)), nest(changes)), "settings"
    )
