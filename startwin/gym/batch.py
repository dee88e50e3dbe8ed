"""A batch of episodes as NumPy arrays: what the single and the vectorised Gymnasium environment share."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import gymnasium
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bridge.episodes import Episode, Split
from startwin.gym.spaces import Spaces
from startwin_core.graphs.graphed import Graphed
from twin.control.observation import Observation
from twin.environment import Step, Twin
from twin.service.metrics import Tally


class EpisodeBatch:
    def __init__(self, twin: Twin, spaces: Spaces, count: int, split: Split = "training", render: bool = False) -> None:
        self._twin, self.spaces, self.count, self._split = twin, spaces, count, split
        self.resources, self._score = ExitStack(), Graphed(_reward_and_costs)
        self._seen: Observation | None = None
        self._episodes, self._renderer = list[Episode](), None
        if render:
            from startwin.gym.frames import FrameRenderer

            self._renderer = FrameRenderer(twin.scene)

    @property
    def playing(self) -> bool:
        return self._seen is not None

    def episodes_for(self, seeds: Sequence[int | None], rng: np.random.Generator) -> list[Episode]:
        """Episode 0 of each seed or, without one, that environment's next episode."""
        if self._episodes:
            following = [episode.following for episode in self._episodes]
        else:
            drawn = rng.integers(2**31, size=self.count) if None in seeds else seeds
            following = [Episode(self._split, int(seed or 0), 0) for seed in drawn]
        return [
            episode if seed is None else Episode(self._split, int(seed), 0)
            for seed, episode in zip(seeds, following, strict=True)
        ]

    def reset(self, seeds: Sequence[int | None], rng: np.random.Generator) -> NDArray[np.float32]:
        self._episodes = self.episodes_for(seeds, rng)
        self._seen, self._tally = self._twin.reset(self._episodes), Tally(self._twin.scene)
        if self._renderer:
            self._renderer.begin(self._seen)
        return self.spaces.array(self._seen)

    def step(self, outputs: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float64], dict[str, dict[str, NDArray]]]:
        """The observations, the rewards and the info. After the last slot, the observations are still that slot's."""
        if (seen := self._seen) is None:
            raise gymnasium.error.ResetNeeded("Call reset: no episode is under way.")
        step = self._twin.step(self.spaces.decode(outputs, seen), trusted=True)
        self._tally.add(step)
        if self._renderer:
            self._renderer.add(step)
        rewards, costs = self._score(replace(step, find_cars=None))  # type: ignore[arg-type]
        info = {"costs": {name: _doubles(values) for name, values in costs.items()}}
        self._seen = None  # If SUMO fails, only a reset can follow.
        self._seen = self._twin.advance()
        if self._seen is None:
            info["metrics"] = self._tally.metrics()
        return self.spaces.array(self._seen or seen), _doubles(rewards), info

    def frames(self) -> list[NDArray[np.uint8]] | None:
        return self._renderer.frames() if self._renderer and self._episodes else None

    def close(self) -> None:
        self.resources.close()


def _reward_and_costs(step: Step) -> tuple[Tensor, dict[str, Tensor]]:
    scores, settings = step.scores, step.scene.settings
    costs = {
        "delay_slots": scores.mean(scores.delay_slots),
        "sop": scores.mean(scores.outage),
        "energy_j": step.energy_j,
    }
    if settings.limits.leaked_share < 1:
        costs["leaked_share"] = scores.mean(step.leaked_packets) / settings.service.arrival_rate
    return step.reward, costs


def _doubles(values: Tensor) -> NDArray[np.float64]:
    return values.numpy(force=True).astype(float)
