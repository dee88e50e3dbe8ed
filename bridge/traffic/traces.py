"""Recorded traffic, and the cache that keeps it."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bridge.episodes import Episode
from bridge.traffic.cars import Cars, Traffic
from startwin_core.array_files import read_arrays, write_arrays
from startwin_core.code_digest import code_digest
from startwin_core.errors import InputError
from startwin_core.storage import cache_folder
from sumo_networks.programs import SUMO_RELEASE

FORMAT = 2


def _place_of(recipe: dict[str, Any]) -> tuple[Path, str]:
    content = json.dumps(
        {"format": FORMAT, "code": code_digest(__name__), "sumo": SUMO_RELEASE, **recipe}, sort_keys=True
    )
    return cache_folder() / f"traces/{hashlib.sha256(content.encode()).hexdigest()[:32]}.safetensors", content


def is_stored(recipe: dict[str, Any]) -> bool:
    return _place_of(recipe)[0].exists()


def stored_trace(recipe: dict[str, Any]) -> Cars | None:
    """The trace [slots, cars] that `recipe` describes, if the cache has a sound copy."""
    path, content = _place_of(recipe)
    with suppress(OSError, InputError):
        arrays, stated = read_arrays(path, FORMAT)
        if stated == content:
            return Cars(**arrays)
    return None


def store_trace(recipe: dict[str, Any], trace: Cars) -> None:
    path, content = _place_of(recipe)
    write_arrays(path, FORMAT, trace.arrays, content, cache_folder())  # Looking for drafts among traces would be slow.


def cached_trace(recipe: dict[str, Any], record: Callable[[], Cars]) -> Cars:
    if (trace := stored_trace(recipe)) is None:
        store_trace(recipe, trace := record())
    return trace


class RecordedTraffic(Traffic):
    """Plays any number of recorded episodes side by side."""

    lockstep = False

    def __init__(
        self,
        trace_of: Callable[[Episode], Cars],
        helped: Callable[[Sequence[Episode]], AbstractContextManager] = nullcontext,
        number_of: Callable[[Episode], int] | None = None,
    ) -> None:
        """Within `helped`, others may record some of the episodes that are about to be read.

        Episodes with the same `number_of` have the same trace.
        """
        self.trace_of, self._helped, self._number_of = trace_of, helped, number_of

    def distinct(self, episodes: Sequence[Episode]) -> tuple[Sequence[Episode], NDArray[np.int64]]:
        if self._number_of is None:
            return super().distinct(episodes)
        numbers = np.fromiter(map(self._number_of, episodes), np.int64, len(episodes))
        _, firsts, rows = np.unique(numbers, return_index=True, return_inverse=True)
        return [episodes[first] for first in firsts], rows

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        with self._helped(episodes):
            traces = list(map(self.trace_of, episodes))
        yield Cars.stack(traces)

    def pooled(self, episodes: Sequence[Episode], on_trace: Callable[[], None] = lambda: None) -> "RecordedTraffic":
        """Hold these episodes' traffic in memory, and cycle through it by episode index.

        Later episodes reuse the traffic but still draw their own seats, fading and arrivals.
        """
        pool = []
        with self._helped(episodes):
            for episode in episodes:
                pool.append(self.trace_of(episode))
                on_trace()

        def number_of(episode: Episode) -> int:
            return episode.index % len(pool)

        return RecordedTraffic(lambda episode: pool[number_of(episode)], number_of=number_of)
