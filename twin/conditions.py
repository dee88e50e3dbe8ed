"""When a setting can act, and when a law holds. A scenario that ignored either would mislabel its results."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from twin.settings import TwinSettings

_STANDARD = {"radio.carrier_ghz": (0.5, 100), "radio.bs_height_m": (1, 150), "vehicles.height_m": (1.5, 22.5)}
"""TR 38.901's ranges. It states UMi for a 10 m BS and UMa for 25 m, and none of its laws for one above 150 m."""
LAW_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "umi": _STANDARD,
    "uma": _STANDARD,
    "traced": {"radio.carrier_ghz": (1, 100)},  # That of ITU's concrete.
}


class Need(NamedTuple):
    keys: str
    """Patterns of dotted keys, parted by spaces."""
    what: str
    is_met: Callable[[TwinSettings], bool]


MODEL_NEEDS = (
    Need(
        "uav.* reward.energy limits.energy_j",
        'surface.mount = "uav"',
        lambda settings: settings.surface.flies,
    ),
    Need(
        "radio.eavesdropper_* vehicles.eavesdropper_*",
        "vehicles.eavesdroppers above 0",
        lambda settings: settings.vehicles.eavesdroppers > 0,
    ),
    Need("radio.colluding", "vehicles.eavesdroppers above 1", lambda settings: settings.vehicles.eavesdroppers > 1),
    Need("radio.csi_delay_ms", "channel.doppler = true", lambda settings: settings.channel.doppler),
    Need(
        "channel.doppler",
        "episode.frames above 1, or a radio.csi_delay_ms",
        lambda settings: settings.episode.frames > 1 or settings.radio.csi_delay_ms > 0,
    ),
    Need("service.secure_only", 'radio.rates = "known"', lambda settings: not settings.radio.chooses_rates),
    Need(
        "limits.leaked_share",
        'eavesdroppers, and radio.rates = "chosen" or service.secure_only = false',
        lambda settings: settings.can_leak,
    ),
    Need(
        "vehicles.height_m",
        "channel.vehicle_loss = false",
        lambda settings: not settings.channel.vehicle_loss or settings.channel.law == "traced",
    ),
    Need("radio.bs_yaw_deg", "radio.bs_antennas above 1", lambda settings: settings.radio.has_array),
    Need("surface.power_dbm", "surface.gain_db above 0", lambda settings: settings.surface.is_active),
    Need(
        "uav.weight_n",
        "uav.payload_kg above 0, or altitude control",
        lambda settings: settings.uav.payload_kg > 0 or settings.controls_altitude,
    ),
    Need("uav.max_climb_mps", "uav.min_altitude_m or uav.max_altitude_m", lambda settings: settings.controls_altitude),
    Need(
        "surface.coupled_phases",
        'surface.mode = "energy-splitting"',
        lambda settings: settings.surface.protocol.splits_elements,
    ),
    Need(
        "surface.transmit_efficiency",
        "a surface.mode that transmits",
        lambda settings: settings.surface.protocol.best_amplitudes[1] > 0,
    ),
    Need(
        "channel.wall_db channel.indoor_db_per_m",
        "channel.wall_loss = true",
        lambda settings: settings.channel.wall_loss,
    ),
    Need(
        "channel.*.blocked.exponent channel.*.blocked.extra_loss_db",
        "channel.wall_loss = false",
        lambda settings: not settings.channel.wall_loss,
    ),
    Need(
        "channel.direct.clear.* channel.feeder.blocked.* channel.air.blocked.*",
        'channel.blockage = "buildings"',
        lambda settings: settings.channel.blockage == "buildings",
    ),
)
LAW_NEEDS = (
    Need(
        "channel.reference_gain_db channel.direct.* channel.feeder.* channel.air.*",
        'channel.law = "paper"',
        lambda settings: settings.channel.law == "paper",
    ),
    Need("channel.shadowing", 'channel.law = "umi" or "uma"', lambda settings: settings.channel.law in ("umi", "uma")),
)
"""Those of the built-in laws. A user's own law may read any setting."""


def law_faults(settings: TwinSettings) -> list[str]:
    """What lies outside the range that the built-in law is stated for."""
    return [
        f"{settings.channel.law} holds for a {key} of {low:g} to {high:g}, not {value:g}"
        for key, (low, high) in LAW_RANGES.get(settings.channel.law, {}).items()
        if not low <= (value := attrgetter(key)(settings)) <= high
    ]
