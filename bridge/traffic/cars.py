"""The one interface behind which live SUMO and recorded traces stand."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bridge.episodes import Episode
from bridge.settings import VehicleSettings
from sumo_networks.site import in_area

MAY_USE, MAY_EAVESDROP = 1, 2


def car_number(name: str, roles: int = MAY_USE | MAY_EAVESDROP) -> int:
    """A positive number for a SUMO vehicle id, whose two lowest bits say which seats the car may take."""
    return (int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest()) + 1) << 2 | roles


def roles_of(name: str, kind: str, vehicles: VehicleSettings) -> int:
    """The seats open to a vehicle. One that is picked for a role takes no other."""
    user_ids, user_types, eavesdropper_ids, eavesdropper_types = (
        any(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), text) for pattern in patterns)
        for patterns, text in zip(vehicles.picks, (name, kind, name, kind), strict=True)
    )
    user, eavesdropper = (
        user_ids or (user_types and not eavesdropper_ids),
        eavesdropper_ids or (eavesdropper_types and not user_ids),
    )
    if user or eavesdropper:
        return MAY_USE * user | MAY_EAVESDROP * eavesdropper
    return MAY_USE * (not any(vehicles.picks[:2])) | MAY_EAVESDROP * (not any(vehicles.picks[2:]))


@dataclass(frozen=True)
class Cars:
    """The cars inside the service area, in any order. Leading axes are episodes, slots or both."""

    number: NDArray[np.int64]
    """[..., cars], padded with 0."""
    xy_m: NDArray[np.float32]
    """[..., cars, 2]: the middle of each roof, in the site's frame."""
    velocity_mps: NDArray[np.float32] | None = None
    """[..., cars, 2], with `Details.velocities`."""
    heading: NDArray[np.float32] | None = None
    """[..., cars, 2]: unit vectors, with `Details.bodies`."""
    size_m: NDArray[np.float32] | None = None
    """[..., cars, 3]: length, width and height, with `Details.bodies`."""

    @property
    def arrays(self) -> dict[str, NDArray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: values[index] for name, values in self.arrays.items()})

    @classmethod
    def inside(cls, area_m: float, number: NDArray[np.int64], **vectors: Any) -> Self:
        """Those of one slot's cars that are in a service area of this side."""
        cars = cls(number, **{name: values.astype(np.float32) for name, values in vectors.items()})
        return cars[in_area(vectors["xy_m"], area_m)]

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Join along a new first axis, padding to the most cars."""
        leading, most = parts[0].number.shape[:-1], max(part.number.shape[-1] for part in parts)
        stacked = {
            name: np.zeros((len(parts), *leading, most, *values.shape[len(leading) + 1 :]), values.dtype)
            for name, values in parts[0].arrays.items()
        }
        for row, part in enumerate(parts):
            own: Any = (row, *[slice(None)] * len(leading), slice(part.number.shape[-1]))
            for name, values in stacked.items():
                values[own] = getattr(part, name)
        return cls(**stacked)

    def velocities_of(self, seated: NDArray[np.int64]) -> NDArray[np.float32]:
        """Of the cars with these numbers, and 0 for the number 0: [..., seats] -> [..., seats, 2]."""
        assert self.velocity_mps is not None
        matches = (seated[..., None] == self.number[..., None, :]) & (seated[..., None] > 0)
        return matches.astype(np.float32) @ self.velocity_mps


class Traffic(ABC):
    lockstep = True
    """True if each episode takes a SUMO of its own, so that they are best played one at a time."""

    @abstractmethod
    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        """These episodes' cars as [episodes, slots, cars], in stretches of as many slots as are known."""

    def distinct(self, episodes: Sequence[Episode]) -> tuple[Sequence[Episode], NDArray[np.int64]]:
        """Enough of these episodes to play the traffic of all, and for each the index of the one with its traffic."""
        return episodes, np.arange(len(episodes))
