"""An episode's name, which alone fixes everything random in it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Split = Literal["training", "validation", "test"]
Purpose = Literal[
    "traffic", "seats", "fading", "shadowing", "arrivals", "estimation", "controller", "jitter", "doppler"
]
SPLITS: tuple[Split, ...] = get_args(Split)
_PURPOSES = get_args(Purpose)


@dataclass(frozen=True)
class Episode:
    split: Split
    seed: int
    index: int

    @property
    def following(self) -> "Episode":
        return Episode(self.split, self.seed, self.index + 1)

    def rng(self, purpose: Purpose) -> np.random.Generator:
        """A stream of its own for each purpose, so that no draw shifts another."""
        key = (SPLITS.index(self.split), _PURPOSES.index(purpose), self.index)
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=key)))


def stream_keys(episodes: Sequence[Episode], purpose: Purpose) -> NDArray[np.int64]:
    """For each episode, the key of a counter-based stream: far quicker to make than a generator."""
    names = (f"{episode.split} {episode.seed} {episode.index} {purpose}".encode() for episode in episodes)
    return np.frombuffer(bytearray().join(hashlib.blake2b(name, digest_size=8).digest() for name in names), "<i8")


def episode_range(split: Split, seed: int, start: int, stop: int) -> list[Episode]:
    return [Episode(split, seed, index) for index in range(start, stop)]
