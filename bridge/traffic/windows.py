"""A user's own traffic is one long run. Episodes are windows of it that hold enough cars."""

from collections.abc import Sequence

import numpy as np

from bridge.episodes import SPLITS, Episode, Split
from bridge.settings import VehicleSettings
from bridge.traffic.cars import MAY_EAVESDROP, MAY_USE, Cars
from startwin_core.errors import InputError

MIN_FILL = 0.9
"""The share of its user seats, and of all its seats, that a window must be able to fill on average."""
_DEAL: tuple[Split, ...] = ("test", "training", "validation", "training")


class Windows:
    """Windows do not overlap, and are dealt to the splits in turn, so splits share no traffic."""

    def __init__(self, run: Cars, vehicles: VehicleSettings, slots: int, whole: bool = True) -> None:
        """A run that is not `whole` is the beginning of one, and has the same first windows."""
        self.run, self._slots, self.whole = run, slots, whole
        users, eavesdroppers, either = (
            (run.number & roles > 0).sum(axis=1) for roles in (MAY_USE, MAY_EAVESDROP, MAY_USE | MAY_EAVESDROP)
        )
        seated_users = np.minimum(users, vehicles.users)
        seated_eavesdroppers = np.minimum(np.minimum(eavesdroppers, vehicles.eavesdroppers), either - seated_users)
        count = len(users) // slots

        def enough(seated: np.ndarray, seats: int) -> np.ndarray:
            return seated[: count * slots].reshape(count, slots).mean(axis=1) >= MIN_FILL * seats

        starts = slots * np.flatnonzero(
            enough(seated_users, vehicles.users) & enough(seated_eavesdroppers, vehicles.eavesdroppers)
        )
        self._dealt = {
            split: [int(start) for turn, start in enumerate(starts) if _DEAL[turn % len(_DEAL)] == split]
            for split in SPLITS
        }
        self._counts = (
            f"{len(starts)} of the traffic's {count} windows of {slots} slots hold enough cars for "
            f"{vehicles.users} users and {vehicles.eavesdroppers} eavesdroppers. The service area has at most "
            f"{either.max(initial=0)} cars at once: {users.max(initial=0)} that may be users, "
            f"{eavesdroppers.max(initial=0)} that may be eavesdroppers."
        )

    def hold(self, episodes: Sequence[Episode]) -> bool:
        return self.whole or all(each.index + each.seed < len(self._dealt[each.split]) for each in episodes)

    def starts(self, split: Split) -> list[int]:
        """The first slot of each of the split's windows."""
        if not (starts := self._dealt[split]):
            raise InputError(
                f"There is no traffic for {split} episodes: {self._counts} "
                "Ask for fewer users or slots, or build the site with another --center, --size or --end."
            )
        return starts

    def start(self, episode: Episode) -> int:
        """Later episodes come round to the same windows, with other seats and fading."""
        starts = self.starts(episode.split)
        return starts[(episode.index + episode.seed) % len(starts)]

    def trace(self, episode: Episode) -> Cars:
        start = self.start(episode)
        return self.run[start : start + self._slots]
