"""Settings of the surface, and of the UAV that carries it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from startwin_core.schema import Schema
from twin.options import SURFACE_MODES

if TYPE_CHECKING:
    from twin.radio.modes import SurfaceMode

GRAVITY_MPS2 = 9.81


def _as_place(value: Any) -> Any:
    """Accept "400,120" and "400m,120m", as places are typed elsewhere. Nothing takes a run's place away."""
    if not isinstance(value, str):
        return value
    return [part.strip().removesuffix("m") for part in value.split(",")] if value.strip() else None


Place = Annotated[Annotated[tuple[float, ...], Field(min_length=2, max_length=3)] | None, BeforeValidator(_as_place)]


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
    """Flight altitude, H. Under altitude control, that of the start."""
    min_altitude_m: float | None = Field(None, ge=5, le=1000)
    """The lowest altitude, by default `altitude_m`. Where the two limits differ, the altitude is a control."""
    max_altitude_m: float | None = Field(None, ge=5, le=1000)
    """The highest altitude, by default `altitude_m`."""
    max_climb_mps: float = Field(5.0, gt=0, le=50)
    """Top speed up or down."""
    end_m: Place = None
    """Where every flight must end: x and y in the site's frame, and optionally another height than `altitude_m`."""
    max_speed_mps: float = Field(20.0, ge=0, le=100)
    """Top speed, V_max."""
    clearance_m: float = Field(2.0, ge=0, le=50)
    """Distance kept from buildings that reach the altitude and, under altitude control, from their roofs."""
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

    @model_validator(mode="after")
    def _within_altitudes(self) -> Self:
        low_m, high_m = self.altitudes_m
        if not all(low_m <= height_m <= high_m for height_m in (self.altitude_m, *(self.end_m or ())[2:])):
            raise ValueError(
                f"altitude_m and any height of end_m must lie between min_altitude_m and max_altitude_m, "
                f"here {low_m:g} and {high_m:g}"
            )
        return self

    @property
    def altitudes_m(self) -> tuple[float, float]:
        return self.min_altitude_m or self.altitude_m, self.max_altitude_m or self.altitude_m

    @property
    def climb_j_per_m(self) -> float:
        return self.weight_n * self.load_factor

    @property
    def load_factor(self) -> float:
        """The weight with the payload, over that without."""
        return 1 + self.payload_kg * GRAVITY_MPS2 / self.weight_n
