"""The model's options, by the names that settings use. A new one is a file of its own, and a line here."""

from typing import TYPE_CHECKING

from startwin_core.registry import Registry

if TYPE_CHECKING:
    from twin.channel.propagation import ChannelLaw, SiteLaw
    from twin.control.knowledge import Knowledge
    from twin.radio.access import Access
    from twin.radio.modes import SurfaceMode

SURFACE_MODES: "Registry[SurfaceMode]" = Registry(
    {
        "energy-splitting": "twin.radio.modes:EnergySplitting",
        "mode-switching": "twin.radio.modes:ModeSwitching",
        "time-switching": "twin.radio.modes:TimeSwitching",
        "reflect-only": "twin.radio.modes:ReflectOnly",
    }
)
ACCESS_SCHEMES: "Registry[Access]" = Registry(
    {
        "superposition": "twin.radio.access:Access",
        "orthogonal": "twin.radio.access:Orthogonal",
        "noma": "twin.radio.access:Noma",
    }
)
KNOWLEDGE: "Registry[Knowledge]" = Registry(
    {
        "channel": "twin.control.knowledge:Knowledge",
        "position": "twin.control.knowledge:PositionOnly",
        "none": "twin.control.knowledge:Nothing",
    }
)
LAWS: "Registry[ChannelLaw | SiteLaw]" = Registry(
    {
        "paper": "twin.channel.propagation:paper_law",
        "umi": "twin.channel.standard_law:standard_law",
        "uma": "twin.channel.standard_law:standard_law",
        "traced": "twin.channel.traced_law:TracedGains",
    }
)
