"""Settings of the model. The defaults are the `urban` preset at the paper's reference point (Tables 2 and 3)."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from bridge.settings import EpisodeSettings, VehicleSettings
from startwin_core.schema import Schema
from twin.options import ACCESS_SCHEMES, KNOWLEDGE, LAWS, SURFACE_MODES

if TYPE_CHECKING:
    from twin.control.knowledge import Knowledge
    from twin.radio.access import Access
    from twin.radio.modes import SurfaceMode

SPEED_OF_LIGHT_MPS, GRAVITY_MPS2 = 299_792_458.0, 9.81
REFERENCE_SLOTS, REFERENCE_BANDWIDTH_MHZ, REFERENCE_CARRIER_GHZ = 30, 10.0, 5.9
MAX_PATHS, MAX_SEAT_SLOTS, MAX_DEADLINE_SLOTS, LONG_DEADLINE_SLOTS = 2**21, 2**22, 10_000, 1000


class RadioSettings(Schema):
    power_dbm: float = Field(30.0, ge=-30, le=80)
    """The BS's transmit power, P_max."""
    noise_dbm: float = Field(-94.0, ge=-150, le=0)
    """Noise power at every receiver. The default is for 10 MHz, and follows the bandwidth."""
    bandwidth_mhz: float = Field(REFERENCE_BANDWIDTH_MHZ, ge=0.001, le=10_000)
    """System bandwidth."""
    carrier_ghz: float = Field(REFERENCE_CARRIER_GHZ, ge=0.1, le=1000)
    """Carrier frequency."""
    bs_height_m: float = Field(10.0, ge=0, le=500)
    """Height of the BS's antenna."""
    bs_antennas: int = Field(1, ge=1, le=256)
    """Antennas at the BS, N, in a horizontal line half a wavelength apart."""
    bs_yaw_deg: float = Field(0.0, ge=-360, le=360)
    """The direction of that line, anticlockwise from east."""
    csi_error: float = Field(0.0, ge=0, le=10)
    """Standard deviation of the estimation error, relative to each link's RMS amplitude."""
    frame_ms: float | None = Field(None, ge=0.01, le=10_000)
    """Length of a frame. By default a slot's frames fill it."""
    csi_delay_ms: float = Field(0.0, ge=0, le=1000)
    """How old the channels are that controllers see."""
    pilots: bool = False
    """Whether learning the channels costs users x (elements + 1) of each frame's symbols."""
    rates: Literal["known", "chosen"] = "known"
    """Whether the BS knows the true rates, or picks a code rate and a data rate for short blocks, and may be wrong."""
    eavesdropper_side: Literal["own", "user"] = "own"
    """Which side of the surface an eavesdropper hears: its own, or the user's, as eq. 27 is printed."""
    eavesdropper_knowledge: Annotated[str, KNOWLEDGE] = "channel"
    """What controllers know of the eavesdroppers: their channels, only their positions, or nothing."""
    colluding: bool = False
    """Whether the eavesdroppers combine what they hear, so that their SINRs add."""
    access: Annotated[str, ACCESS_SCHEMES] = "superposition"
    """How users share the band: all signals interfere, each has a part of the band, or weaker ones are cancelled."""
    power_control: bool = False
    """Whether learners and optimisers also choose the total power, down to 30 dB under `power_dbm`."""

    @property
    def power_w(self) -> float:
        return 10 ** (self.power_dbm / 10 - 3)

    @property
    def power_over_noise(self) -> float:
        return 10 ** ((self.power_dbm - self.noise_dbm) / 10)

    @property
    def access_scheme(self) -> "Access":
        return ACCESS_SCHEMES[self.access]

    @property
    def knowledge(self) -> "Knowledge":
        return KNOWLEDGE[self.eavesdropper_knowledge]

    @property
    def chooses_rates(self) -> bool:
        return self.rates == "chosen"

    @property
    def has_array(self) -> bool:
        return self.bs_antennas > 1

    @property
    def bandwidth_hz(self) -> float:
        return self.bandwidth_mhz * 1e6

    @property
    def wavelength_m(self) -> float:
        return SPEED_OF_LIGHT_MPS / (self.carrier_ghz * 1e9)


class LinkLaw(Schema):
    exponent: float = Field(ge=1, le=6)
    """Path-loss exponent."""
    rician: float = Field(ge=0, le=1e12)
    """Linear Rician factor."""
    extra_loss_db: float = Field(0.0, ge=0, le=100)
    """Loss on top of the distance law."""


class LinkSettings(Schema):
    clear: LinkLaw
    blocked: LinkLaw


class ChannelSettings(Schema):
    law: Annotated[str, LAWS] = "paper"
    """Eqs. 9-14 with the values below, or 3GPP's UMi or UMa on the ground and UMi-AV in the air."""
    shadowing: bool = True
    """Whether links are shadowed, under a law that has shadowing. The paper's has none."""
    doppler: bool = False
    """Whether fading changes within a slot, with the cars' and the UAV's speeds. Otherwise a slot's frames share it."""
    wall_loss: bool = False
    """Whether a blocked link loses free space plus its walls and metres indoors, in place of the law's loss."""
    wall_db: float = Field(9.0, ge=0, le=100)
    """With `wall_loss`: for each wall or roof crossed."""
    indoor_db_per_m: float = Field(0.4, ge=0, le=10)
    """With `wall_loss`: for each metre inside a building."""
    blockage: Literal["buildings", "direct"] = "buildings"
    """What is blocked: whatever the buildings block in 3D, or every direct link and no other."""
    reference_gain_db: float = Field(-30.0, ge=-90, le=10)
    """Power gain at 1 m. The default is for 5.9 GHz, and falls with the square of the carrier."""
    direct: LinkSettings = LinkSettings(
        clear=LinkLaw(exponent=3.0, rician=3), blocked=LinkLaw(exponent=4.5, rician=0.08, extra_loss_db=20)
    )
    """BS to car."""
    feeder: LinkSettings = LinkSettings(
        clear=LinkLaw(exponent=2.1, rician=12), blocked=LinkLaw(exponent=3.0, rician=0.5)
    )
    """BS to surface."""
    air: LinkSettings = LinkSettings(clear=LinkLaw(exponent=2.2, rician=10), blocked=LinkLaw(exponent=3.0, rician=0.5))
    """Surface to car."""


class SurfaceSettings(Schema):
    elements: int = Field(64, ge=1, le=16_384)
    """Elements, M, in the squarest rectangle that they fill."""
    element: Literal["isotropic", "cosine"] = "isotropic"
    """The paper's unit-gain element, or one of half a wavelength squared with a cosine pattern."""
    mode: Annotated[str, SURFACE_MODES] = "energy-splitting"
    """What β is the reflecting share of: each element's power, the elements, or the slot. `reflect-only` ignores it."""
    coupled_phases: bool = False
    """Whether an energy-splitting element's two phases must differ by ±π/2, as in a passive lossless one."""
    yaw_deg: float = Field(0.0, ge=-360, le=360)
    """The panel's normal, anticlockwise from east."""
    mount: Literal["uav", "building"] = "uav"
    """On a building, the surface stays put and takes no propulsion energy."""
    place_m: tuple[float, float, float] | None = None
    """On a building: x, y and height in the site's frame. By default the roof corner that serves the roads best."""
    phase_bits: int = Field(0, ge=0, le=16)
    """Phase resolution; 0 is continuous."""
    reflect_efficiency: float = Field(1.0, gt=0, le=1)
    """Share of the reflected power that the hardware keeps."""
    transmit_efficiency: float = Field(1.0, gt=0, le=1)
    """Share of the transmitted power that the hardware keeps."""
    gain_db: float = Field(0.0, ge=0, le=100)
    """The largest power gain of an active surface; 0 is a passive one."""
    power_dbm: float = Field(20.0, ge=-30, le=60)
    """The most that an active surface radiates, noise included. It is added to the UAV's power."""

    @property
    def is_active(self) -> bool:
        return self.gain_db > 0

    @property
    def power_w(self) -> float:
        return 10 ** (self.power_dbm / 10 - 3) if self.is_active else 0.0

    @property
    def protocol(self) -> "SurfaceMode":
        """The object that `mode` names."""
        return SURFACE_MODES[self.mode]

    @property
    def efficiencies(self) -> tuple[float, float]:
        return self.reflect_efficiency, self.transmit_efficiency

    @property
    def flies(self) -> bool:
        return self.mount == "uav"


class UavSettings(Schema):
    altitude_m: float = Field(80.0, ge=5, le=1000)
    """Flight altitude, H."""
    max_speed_mps: float = Field(20.0, ge=0, le=100)
    """Top speed, V_max."""
    clearance_m: float = Field(2.0, ge=0, le=50)
    """Distance kept from buildings that reach the altitude."""
    jitter_deg: float = Field(0.0, ge=0, le=45)
    """Standard deviation of the roll, the pitch and the yaw in each slot. Controllers do not see them."""
    payload_kg: float = Field(0.0, ge=0, le=1000)
    """Carried on top of `weight_n`. It raises the induced power and velocity."""
    weight_n: float = Field(20.0, gt=0)
    """The weight, W, for which the induced power and velocity are stated."""
    blade_power_w: float = Field(79.86, gt=0)
    """Blade profile power when hovering, P_0."""
    induced_power_w: float = Field(88.63, gt=0)
    """Induced power when hovering, P_i."""
    tip_speed_mps: float = Field(120.0, gt=0)
    """Rotor tip speed."""
    induced_speed_mps: float = Field(4.03, gt=0)
    """Mean induced velocity when hovering, v_0."""
    drag_ratio: float = Field(0.6, ge=0)
    """Fuselage drag ratio, d_0."""
    air_density: float = Field(1.225, gt=0)
    """Air density in kg/m^3."""
    rotor_solidity: float = Field(0.05, gt=0)
    """Rotor solidity, s."""
    rotor_area_m2: float = Field(0.503, gt=0)
    """Rotor disc area, A."""

    @property
    def load_factor(self) -> float:
        """The weight with the payload, over that without."""
        return 1 + self.payload_kg * GRAVITY_MPS2 / self.weight_n


class ServiceSettings(Schema):
    arrival_rate: float = Field(2.0, ge=0.001, le=1e6)
    """Mean packets a frame for each user. The default is per second, and follows the frame's length."""
    packet_bits: float = Field(1.2e5, ge=1)
    """Packet size, L_0."""
    min_rate_mbps: float = Field(1.0, gt=0)
    """The rate at which a user counts as served, R_min."""
    min_secrecy_mbps: float = Field(0.1, gt=0)
    """The secrecy rate below which a user is in outage, R_th."""
    deadline_s: float = Field(3.0, ge=0)
    """How long a packet may wait, rounded down to whole frames; 0 is for ever. The default is at least one frame."""
    secure_only: bool = True
    """Whether queues drain only at the secrecy rate, so that nothing leaks."""


class RewardSettings(Schema):
    delivery: float = Field(5.0, ge=0)
    """Reward for the users' mean of packets sent in secret, as a share of a frame's mean arrivals."""
    secrecy: float = Field(0.0, ge=0)
    """Reward for each Mbit/s of mean secrecy capacity, whether or not it carries data."""
    delay: float = Field(0.0, ge=0)
    """Penalty for each frame of mean delay. The default is per second, and follows the frame's length."""
    service: float = Field(0.0, ge=0)
    """Reward for the share of users served."""
    energy: float = Field(0.001, ge=0)
    """Penalty for each joule of a frame, which bears its share of the slot's. The default is per watt."""
    outage: float = Field(0.0, ge=0)
    """Penalty for the share of users in secrecy outage."""


class LimitSettings(Schema):
    delay_slots: float = Field(12.0, gt=0)
    """Limit on the mean delay in frames, D_max. It also enters the SSR. The default is 12 s, whatever their length."""
    sop: float = Field(0.76, gt=0, le=1)
    """Limit on the secrecy outage probability."""
    energy_j: float = Field(5100.0, gt=0)
    """Energy budget for 30 slots of 1 s, E_max. It scales with the episode's duration."""
    leaked_share: float = Field(1.0, gt=0, le=1)
    """Limit on the share of the packets that leak."""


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
        surface_m = [self.uav.altitude_m] if flies else (place_m or ())[2:]
        heights_m = [self.radio.bs_height_m, self.vehicles.height_m, *surface_m]
        if self.channel.law != "paper" and not 1 < min(heights_m) <= max(heights_m) <= 300:
            raise ValueError(
                f"{self.channel.law} needs the BS, the cars and the surface above 1 m and at most 300 m up"
            )
        if self.channel.wall_loss and self.channel.blockage != "buildings":
            raise ValueError('channel.wall_loss needs channel.blockage = "buildings"')
        return self

    @property
    def hides_truth(self) -> bool:
        """Whether controllers see anything but the true channels."""
        radio = self.radio
        return max(radio.csi_error, radio.csi_delay_ms, self.uav.jitter_deg) > 0 or not radio.knowledge.is_complete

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
