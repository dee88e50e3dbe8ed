"""The presets: what each changes in the model's defaults."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from startwin.config.refusals import idle_settings, meant_keys, refuse_faults, refuse_idle
from startwin_core.errors import InputError
from startwin_core.trees import Tree, flatten, merge, nest, without
from twin.settings import TwinSettings

Settings = TypeVar("Settings", bound=TwinSettings)
PRESETS: dict[str, Tree] = {
    "urban": {},
    "paper": {
        "channel": {"blockage": "direct"},
        "radio": {"bs_height_m": 0.0, "eavesdropper_side": "user"},
        "vehicles": {"height_m": 0.0},
        "service": {"deadline_s": 0.0, "secure_only": False},
        "reward": {"delivery": 0.0, "secrecy": 0.5, "delay": 0.3, "service": 2.0, "outage": 3.0},
    },
    "3gpp": {"channel": {"law": "umi"}, "surface": {"elements": 1024, "element": "cosine"}},
    "v2x": {
        "channel": {"law": "umi", "doppler": True},
        "surface": {"elements": 256, "element": "cosine", "gain_db": 40.0},
        "episode": {"frames": 20},
        "radio": {
            "bs_antennas": 16,
            "frame_ms": 1.0,
            "csi_delay_ms": 0.5,
            "pilots": True,
            "rates": "chosen",
            "eavesdropper_knowledge": "position",
        },
        "service": {
            "arrival_rate": 100.0,
            "packet_bits": 16_000.0,
            "deadline_s": 0.01,
        },  # TS 22.186, collision avoidance.
        "limits": {"leaked_share": 0.01, "sop": 1.0},
    },
}


def preset_values(name: Any) -> Tree:
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"There is no preset '{name}'. The presets are {', '.join(PRESETS)}.")
    return PRESETS[name]


def settled(schema: type[Settings], values: Tree, defaults: Tree, kept: Collection[str], source: str) -> Settings:
    """Validate `values`. A setting whose default follows others is found anew from `defaults`, unless it is `kept`."""
    return schema.parse(without(values, schema.FOLLOWING.keys() - set(kept)), source, flatten(defaults))


def twin_settings(preset: str, changes: Mapping[str, Any], site: str | Path, own_law: bool) -> TwinSettings:
    defaults, asked = merge(TwinSettings().model_dump(), preset_values(preset)), nest(changes)
    settings = settled(TwinSettings, merge(defaults, asked), defaults, flatten(asked), "settings")
    meant = meant_keys(asked, TwinSettings.parse(defaults, "preset"), singly=changes)
    refuse_idle(idle_settings(settings, meant, site, own_law))
    refuse_faults(settings, own_law)
    return settings
