"""Recorded traffic, and the cache that keeps it."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from bridge.episodes import Episode
from bridge.traffic.cars import Cars
from startwin_core.code_digest import code_digest
from startwin_core.storage import CHECKSUM, arrays_checksum, atomic_path, cache_folder
from sumo_networks.programs import SUMO_RELEASE

FORMAT = 2


def cached_trace(recipe: dict[str, Any], record: Callable[[], Cars]) -> Cars:
    """The trace [slots, cars] that `recipe` describes. It is recorded if the cache has no sound copy."""
    content = json.dumps(
        {"format": FORMAT, "code": code_digest(__name__), "sumo": SUMO_RELEASE, **recipe}, sort_keys=True
    )
    path = cache_folder() / f"traces/{hashlib.sha256(content.encode()).hexdigest()[:32]}.safetensors"
    with suppress(OSError, SafetensorError, KeyError):
        arrays = load(path.read_bytes())
        if arrays.pop(CHECKSUM).tobytes() == arrays_checksum(arrays, content):
            return Cars(**arrays)
    trace = record()
    arrays = trace.arrays | {CHECKSUM: np.frombuffer(arrays_checksum(trace.arrays, content), np.uint8)}
    with atomic_path(path, drafts=cache_folder()) as draft:  # Looking for old drafts among the traces would be slow.
        draft.write_bytes(save(arrays, metadata={"format": str(FORMAT), "recipe": content}))
    return trace


class RecordedTraffic:
    """Plays any number of recorded episodes side by side."""

    lockstep = False

    def __init__(self, trace_of: Callable[[Episode], Cars]) -> None:
        self.trace_of = trace_of

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        yield Cars.stack([self.trace_of(episode) for episode in episodes])

    def pooled(self, episodes: Sequence[Episode], on_trace: Callable[[], None] = lambda: None) -> "RecordedTraffic":
        """Hold these episodes' traffic in memory, and cycle through it by episode index.

        Later episodes reuse the traffic but still draw their own seats, fading and arrivals.
        """
        pool = []
        for episode in episodes:
            pool.append(self.trace_of(episode))
            on_trace()
        return RecordedTraffic(lambda episode: pool[episode.index % len(pool)])
