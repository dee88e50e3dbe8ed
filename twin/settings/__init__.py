"""Settings of the model. The defaults are the `urban` preset at the paper's reference point (Tables 2 and 3)."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import ValidationInfo, model_validator

from bridge.settings import Details, EpisodeSettings, VehicleSettings
from startwin_core.schema import Schema
from twin.settings.platform import SurfaceSettings, UavSettings
from twin.settings.radio import REFERENCE_BANDWIDTH_MHZ, REFERENCE_CARRIER_GHZ, ChannelSettings, RadioSettings
from twin.settings.service import LimitSettings, RewardSettings, ServiceSettings

REFERENCE_SLOTS = 30
MAX_PATHS, MAX_SEAT_SLOTS, MAX_DEADLINE_SLOTS, LONG_DEADLINE_SLOTS = 2**21, 2**22, 10_000, 1000


Follow = Callable[[Any, Any], Any]
"""From a default as it is stated, and the other settings, to the default under those."""
_FOLLOWING: dict[str, Follow] = {
    "radio.noise_dbm": lambda dbm, of: dbm + 10 * math.log10(of.radio.bandwidth_mhz / REFERENCE_BANDWIDTH_MHZ),
    "channel.reference_gain_db": lambda db, of: db - 20 * math.log10(of.radio.carrier_ghz / REFERENCE_CARRIER_GHZ),
    "service.arrival_rate": lambda per_second, of: per_second * of.frame_s,
    "service.deadline_s": lambda seconds, of: seconds and max(seconds, of.frame_s),
    "reward.delay": lambda per_second, of: per_second * of.frame_s,
    "reward.energy": lambda per_watt, of: per_watt * of.episode.frames / of.episode.slot_s,
    "limits.delay_slots": lambda seconds, of: seconds / of.frame_s,
    "vehicles.obey_limits": lambda obey, of: obey and of.vehicles.has_default_speeds,
}


class TwinSettings(Schema):
    FOLLOWING: ClassVar[dict[str, Follow]] = _FOLLOWING
    """The settings whose defaults follow others. A validation's context may state other defaults for them."""

    vehicles: VehicleSettings = VehicleSettings()
    episode: EpisodeSettings = EpisodeSettings()
    radio: RadioSettings = RadioSettings()
    channel: ChannelSettings = ChannelSettings()
    surface: SurfaceSettings = SurfaceSettings()
    uav: UavSettings = UavSettings()
    service: ServiceSettings = ServiceSettings()
    reward: RewardSettings = RewardSettings()
    limits: LimitSettings = LimitSettings()

    @model_validator(mode="after")
    def _follow(self, info: ValidationInfo) -> Self:
        for key, follow in self.FOLLOWING.items():
            group, name = key.split(".")
            if name not in (part := getattr(self, group)).model_fields_set:
                value = follow((info.context or {}).get(key, getattr(part, name)), self)
                value = float(f"{value:.12g}") if isinstance(value, float) else value
                vars(self)[group] = part.model_copy(update={name: value})
        return self

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.vehicles.seats * self.surface.elements > MAX_PATHS:
            raise ValueError(f"cars times elements may be at most {MAX_PATHS:,}")
        if self.vehicles.seats * self.episode.all_frames > MAX_SEAT_SLOTS:
            raise ValueError(f"cars times slots times frames may be at most {MAX_SEAT_SLOTS:,}")
        if self.frame_s * self.episode.frames > self.episode.slot_s * (1 + 1e-9):
            raise ValueError("episode.frames times radio.frame_ms must fit into episode.slot_s")
        if self.radio.pilots and self.data_share <= 0:
            raise ValueError(
                f"radio.pilots would take {self.pilot_symbols:,} of a frame's {self.frame_symbols:,.0f} symbols"
            )
        if self.service.deadline_s and not 1 <= self.deadline_slots <= MAX_DEADLINE_SLOTS:
            raise ValueError(f"service.deadline_s must be 0, or last 1 to {MAX_DEADLINE_SLOTS:,} frames")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        place_m, flies = self.surface.place_m, self.surface.flies
        if place_m and (flies or place_m[2] < 0):
            raise ValueError('surface.place_m needs surface.mount = "building", and a height above the ground')
        surface_m = self.uav.altitudes_m if flies else (place_m or ())[2:]
        heights_m = [self.radio.bs_height_m, self.vehicles.height_m, *surface_m]
        if self.channel.law != "paper" and not 1 < min(heights_m) <= max(heights_m) <= 300:
            raise ValueError(
                f"{self.channel.law} needs the BS, the cars and the surface above 1 m and at most 300 m up"
            )
        if self.channel.law == "traced" and (self.channel.wall_loss or self.channel.blockage != "buildings"):
            raise ValueError('traced needs channel.blockage = "buildings" and channel.wall_loss = false')
        if self.channel.wall_loss and self.channel.blockage != "buildings":
            raise ValueError('channel.wall_loss needs channel.blockage = "buildings"')
        return self

    @property
    def hides_truth(self) -> bool:
        """Whether controllers see anything but the true channels."""
        radio = self.radio
        return max(radio.csi_error, radio.csi_delay_ms, self.uav.jitter_deg) > 0 or not radio.knowledge.is_complete

    @property
    def car_details(self) -> Details:
        return Details(velocities=self.channel.doppler, bodies=self.channel.vehicle_loss)

    @property
    def needs_matrix(self) -> bool:
        """Whether rates take each stream's power at each car, and not just a gain for each car."""
        radio = self.radio
        frames = radio.pilots or radio.chooses_rates or radio.csi_delay_ms > 0
        return radio.has_array or radio.colluding or self.surface.is_active or frames

    @property
    def frame_s(self) -> float:
        return self.episode.slot_s / self.episode.frames if self.radio.frame_ms is None else self.radio.frame_ms / 1e3

    @property
    def has_short_frames(self) -> bool:
        return self.frame_s < self.episode.slot_s

    @property
    def quiet_frames(self) -> int:
        """The last frames of a sampled slot, in which no packet arrives. The others make up for them.

        A packet that waits across a slot's end gets a second chance, among other places. In real time few do, but half
        of those in a sample of two deadlines would. Pausing for a whole deadline would crowd the other frames more.
        """
        frames = self.episode.frames
        is_sample = frames * self.frame_s < self.episode.slot_s * (1 - 1e-9)
        return (
            min(round(2 * self.deadline_slots / 3), frames // 2) if is_sample and self.deadline_slots <= frames else 0
        )

    @property
    def frame_symbols(self) -> float:
        return self.frame_s * self.radio.bandwidth_hz

    @property
    def pilot_symbols(self) -> int:
        return self.radio.pilots * self.vehicles.users * (self.surface.elements + 1)

    @property
    def data_share(self) -> float:
        """Of a frame's symbols."""
        return 1 - self.pilot_symbols / self.frame_symbols

    @property
    def packet_bps(self) -> float:
        """The rate that sends one packet in a frame."""
        return self.service.packet_bits / self.frame_s

    @property
    def queue_units(self) -> float:
        """A frame's length, in the unit of time by which built-in controllers weigh queues.

        That is `episode.planning_s` or, where frames are short, a third of the deadline.
        """
        if self.has_short_frames and self.deadline_slots:
            return 3 / self.deadline_slots
        return self.frame_s / self.episode.planning_s

    @property
    def can_leak(self) -> bool:
        return self.vehicles.eavesdroppers > 0 and (self.radio.chooses_rates or not self.service.secure_only)

    @property
    def deadline_slots(self) -> int:
        """The frames after its own in which a packet may be sent; 0 without a deadline.

        A long one is cut to about the episode's length, which no packet's wait reaches.
        """
        frames = int(self.service.deadline_s / self.frame_s + 1e-9)
        return min(frames, max(LONG_DEADLINE_SLOTS, self.episode.all_frames))

    @property
    def slot_energy_limit_j(self) -> float:
        return self.limits.energy_j / REFERENCE_SLOTS * self.episode.slot_s

    @property
    def episode_limits(self) -> dict[str, float]:
        """Each limit in force, under the name of the metric that it bounds."""
        energy_j = self.slot_energy_limit_j * self.episode.slots
        limits = {"delay_slots": self.limits.delay_slots, "sop": self.limits.sop, "energy_j": energy_j}
        return limits | {"leaked_share": self.limits.leaked_share} if self.limits.leaked_share < 1 else limits

    @property
    def max_move_m(self) -> float:
        return self.uav.max_speed_mps * self.episode.slot_s if self.surface.flies else 0.0

    @property
    def controls_altitude(self) -> bool:
        return self.surface.flies and self.uav.altitudes_m[0] < self.uav.altitudes_m[1]

    @property
    def max_climb_m(self) -> float:
        return self.uav.max_climb_mps * self.episode.slot_s if self.controls_altitude else 0.0

    @property
    def move_size(self) -> int:
        """East, north and, under altitude control, up."""
        return 2 + self.controls_altitude

    @property
    def end_xyz_m(self) -> tuple[float, ...] | None:
        return (*self.uav.end_m, self.uav.altitude_m)[:3] if self.uav.end_m and self.surface.flies else None
