"""Settings of the BS, the receivers and the channel."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from startwin_core.schema import Schema
from twin.options import ACCESS_SCHEMES, KNOWLEDGE, LAWS

if TYPE_CHECKING:
    from twin.control.knowledge import Knowledge
    from twin.radio.access import Access

SPEED_OF_LIGHT_MPS = 299_792_458.0
REFERENCE_BANDWIDTH_MHZ, REFERENCE_CARRIER_GHZ = 10.0, 5.9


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
    """Eqs. 9-14 with the values below; 3GPP's UMi or UMa, with UMi-AV in the air; or the gains of `site trace`."""
    shadowing: bool = True
    """Whether links are shadowed, under a law that has shadowing. Only 3GPP's have."""
    doppler: bool = False
    """Whether fading changes within a slot, with the cars' and the UAV's speeds. Otherwise a slot's frames share it."""
    wall_loss: bool = False
    """Whether a blocked link loses free space plus its walls and metres indoors, in place of the law's loss."""
    wall_db: float = Field(9.0, ge=0, le=100)
    """With `wall_loss`: for each wall or roof crossed."""
    indoor_db_per_m: float = Field(0.4, ge=0, le=10)
    """With `wall_loss`: for each metre inside a building."""
    vehicle_loss: bool = False
    """Whether other vehicles diffract the links as knife edges, with SUMO's sizes and antennas on the roofs."""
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
