"""Settings of the cars and of the episode's clock."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from startwin_core.schema import Schema

DEFAULT_SPEEDS_MPS = (6.0, 22.0)


def _as_patterns(value: Any) -> Any:
    """Accept "a,b" and bare numbers, as they are typed after --set."""
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(filter(None, (str(item).strip() for item in items)))


Patterns = Annotated[tuple[str, ...], BeforeValidator(_as_patterns)]


class Details(NamedTuple):
    """What is read of each car beside its place. Each slows SUMO a little."""

    velocities: bool = False
    bodies: bool = False


PLACES_ONLY = Details()


class VehicleSettings(Schema):
    users: int = Field(6, ge=1, le=256)
    """Seats for legitimate users, K."""
    eavesdroppers: int = Field(2, ge=0, le=64)
    """Seats for passive eavesdroppers, E."""
    height_m: float = Field(1.5, ge=0, le=20)
    """Height of a car's antenna. Under `channel.vehicle_loss`, each is on its own roof."""
    min_speed_mps: float = Field(DEFAULT_SPEEDS_MPS[0], gt=0, le=70)
    """Generated cars draw their top speed between this and `max_speed_mps`."""
    max_speed_mps: float = Field(DEFAULT_SPEEDS_MPS[1], gt=0, le=70)
    """The highest top speed of a generated car."""
    obey_limits: bool = True
    """Whether generated cars keep to the roads' speed limits. By default they do only at the default speeds."""
    cars: int | None = Field(None, ge=1, le=5000)
    """Cars in generated traffic. By default the site's number, or three for each seat if that is more."""
    truck_share: float = Field(0.0, ge=0, le=1)
    """The share of trucks in generated traffic."""
    bus_share: float = Field(0.0, ge=0, le=1)
    """The share of buses in generated traffic."""
    user_ids: Patterns = ()
    """With a scenario or FCD: only vehicles with these ids, or those types, become users. `*` matches any text."""
    user_types: Patterns = ()
    """Vehicle types that become users."""
    eavesdropper_ids: Patterns = ()
    """Vehicle ids that become eavesdroppers."""
    eavesdropper_types: Patterns = ()
    """Vehicle types that become eavesdroppers."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_speed_mps > self.max_speed_mps:
            raise ValueError("min_speed_mps is above max_speed_mps")
        if self.truck_share + self.bus_share > 1 + 1e-9:
            raise ValueError("truck_share and bus_share add up to more than 1")
        if self.cars is not None and self.cars < self.seats:
            raise ValueError(f"{self.cars} cars cannot fill {self.seats} seats")
        return self

    @property
    def seats(self) -> int:
        return self.users + self.eavesdroppers

    @property
    def picks(self) -> list[Patterns]:
        return [self.user_ids, self.user_types, self.eavesdropper_ids, self.eavesdropper_types]

    @property
    def has_default_speeds(self) -> bool:
        return (self.min_speed_mps, self.max_speed_mps) == DEFAULT_SPEEDS_MPS

    @property
    def heavy_shares(self) -> dict[str, float]:
        return {kind: share for kind, share in (("truck", self.truck_share), ("bus", self.bus_share)) if share}

    @property
    def shapes_generated_traffic(self) -> bool:
        return self.cars is not None or not self.has_default_speeds or bool(self.heavy_shares)


class EpisodeSettings(Schema):
    slots: int = Field(30, ge=1, le=100_000)
    """Slots in an episode, N."""
    slot_s: float = Field(1.0, ge=0.01, le=10)
    """Length of a slot."""
    frames: int = Field(1, ge=1, le=10_000)
    """Radio frames that are played in each slot. Where they do not fill it, they are a sample of it."""
    warm_up_s: float = Field(60.0, ge=1, le=3600)
    """How long generated traffic runs before the first slot."""
    planning_s: float = Field(1.0, ge=0.01, le=10)
    """The unit of time in which built-in controllers look ahead and weigh delays, whatever the slot's length."""

    @property
    def all_frames(self) -> int:
        return self.slots * self.frames

    @property
    def slot_units(self) -> float:
        """A slot's length in units of `planning_s`."""
        return self.slot_s / self.planning_s

    @property
    def steps(self) -> int | None:
        """The fewest equal SUMO steps, of 10 to 1,000 whole milliseconds, that make up a slot, if any do."""
        slot_ms = round(self.slot_s * 1000, 6)
        return next(
            (count for count in range(math.ceil(self.slot_s), int(slot_ms / 10) + 1) if not slot_ms % count), None
        )
