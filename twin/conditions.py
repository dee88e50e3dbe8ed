"""When a setting can act, and when a law holds. A scenario that ignored either would mislabel its results."""

from collections.abc import Callable
from typing import NamedTuple

from twin.settings import TwinSettings

STANDARD_CARRIERS_GHZ, STANDARD_CAR_HEIGHTS_M, STANDARD_MAX_BS_HEIGHT_M = (0.5, 100), (1.5, 22.5), 150
"""TR 38.901's ranges. It states UMi for a 10 m BS and UMa for 25 m, and none of its laws for one above 150 m."""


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
    Need("uav.weight_n", "uav.payload_kg above 0", lambda settings: settings.uav.payload_kg > 0),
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
    Need("channel.shadowing", 'channel.law = "umi" or "uma"', lambda settings: settings.channel.law != "paper"),
)
"""Those of the built-in laws. A user's own law may read any setting."""


def law_faults(settings: TwinSettings) -> list[str]:
    """What lies outside the range that the built-in law is stated for."""
    if settings.channel.law == "paper":
        return []
    ranges = {
        "radio.carrier_ghz": (settings.radio.carrier_ghz, *STANDARD_CARRIERS_GHZ),
        "radio.bs_height_m": (settings.radio.bs_height_m, 1, STANDARD_MAX_BS_HEIGHT_M),
        "vehicles.height_m": (settings.vehicles.height_m, *STANDARD_CAR_HEIGHTS_M),
    }
    return [
        f"{settings.channel.law} holds for a {key} of {low:g} to {high:g}, not {value:g}"
        for key, (value, low, high) in ranges.items()
        if not low <= value <= high
    ]
