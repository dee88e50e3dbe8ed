"""A batch of episodes as NumPy arrays: what the single and the vectorised Gymnasium environment share."""

import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bridge.episodes import SPLITS, Episode, Split
from bridge.live.traffic import ParallelLiveTraffic
from bridge.sources import TrafficSources
from bridge.traffic.cars import Cars, Traffic
from bridge.traffic.traces import RecordedTraffic
from startwin.config.presets import twin_settings
from startwin.playing.world import World, world_of
from startwin_core.errors import InputError
from sumo_networks.site import BUILT_IN
from twin.channel.doppler import WAVES
from twin.channel.propagation import ChannelLaw
from twin.control.action import Action, from_raw, raw_layout
from twin.control.beam_action import PathStatistics, beam_layout, from_beams
from twin.control.flat_state import flat_state
from twin.control.isolation import isolated_observer
from twin.control.observation import Observation
from twin.environment import Twin
from twin.scene import Scene
from twin.service.metrics import Tally
from twin.service.reward import Reward

BOUND = 20.0
TRAINING_RECORDINGS = 256
MAX_LIVE, MAX_PATHS = 64, 2**26


class EpisodeBatch:
    """Takes the environments' options. docs/extending.md describes them."""

    def __init__(
        self,
        count: int,
        render_mode: str | None,
        *,
        preset: str = "urban",
        site: str | Path = BUILT_IN,
        traffic: Literal["live", "recorded"] = "recorded",
        action: Literal["beams", "raw"] = "beams",
        split: Split = "training",
        settings: Mapping[str, Any] | None = None,
        observation: Callable[[Observation, Scene], Tensor] | None = None,
        reward: Reward | None = None,
        channel_law: ChannelLaw | None = None,
        device: str = "cpu",
    ) -> None:
        for name, given, known in (
            ("traffic", traffic, ("live", "recorded")),
            ("action", action, ("beams", "raw")),
            ("split", split, SPLITS),
            ("render_mode", render_mode, ("rgb_array", None)),
        ):
            if given not in known:
                raise InputError(f"{name} must be {' or '.join(map(repr, known))}, not {given!r}.")
        self._settings = model = twin_settings(preset, settings or {}, site, own_law=bool(channel_law))
        paths = (model.vehicles.seats + model.radio.bs_antennas - 1) * model.surface.elements
        most = MAX_LIVE if traffic == "live" else max(1, MAX_PATHS // (paths * (WAVES if model.channel.doppler else 1)))
        if not 1 <= count <= most:
            raise InputError(f"This scenario can run 1 to {most} environments side by side, not {count}.")
        if multiprocessing.current_process().daemon:  # A vector's worker. Threads would crowd it, or hang after a fork.
            torch.set_num_threads(1)
        self._count, self._split, self._raw = count, split, action == "raw"
        self._resources = ExitStack()
        world = self._resources.enter_context(world_of(site, model, device, None, channel_law, reward))
        self._twin = Twin(world.scene, self._live(world) if traffic == "live" else self._recorded(world))
        self._observe = isolated_observer(observation) if observation else _bounded_state
        self._seen: Observation | None = Twin(world.scene, _EmptyRoads()).reset([Episode(split, 0, 0)])
        bound = np.inf if observation else BOUND
        self.observation_space = gymnasium.spaces.Box(-bound, bound, self._array(self._seen).shape[1:], np.float32)
        self.action_space = gymnasium.spaces.Box(
            -1, 1, ((raw_layout if self._raw else beam_layout)(model).size,), np.float32
        )
        self._seen, self._episodes, self._renderer = None, list[Episode](), None
        if render_mode:
            from startwin.gym.frames import FrameRenderer

            self._renderer = FrameRenderer(world.scene)

    def _live(self, world: World) -> Traffic:
        more = [
            TrafficSources(
                world.scene.site, self._settings.vehicles, self._settings.episode, None, self._settings.car_details
            )
            for _ in range(self._count - 1)
        ]
        return ParallelLiveTraffic(
            [world.sources.live, *(self._resources.enter_context(sources).live for sources in more)]
        )

    def _recorded(self, world: World) -> Traffic:
        """Recording is slower than playing, so training cycles through its traffic with fresh seats and fading."""
        if self._split != "training":
            return world.sources.recorded
        trace_of, each = cache(world.sources.recorded.trace_of), max(1, TRAINING_RECORDINGS // self._count)
        return RecordedTraffic(lambda episode: trace_of(replace(episode, index=episode.index % each)))

    @property
    def playing(self) -> bool:
        return self._seen is not None

    def reset(self, seeds: Sequence[int] | None, rng: np.random.Generator) -> NDArray[np.float32]:
        """Begin episode 0 of each seed or, without seeds, each one's next episode."""
        if seeds is None and self._episodes:
            self._episodes = [replace(episode, index=episode.index + 1) for episode in self._episodes]
        else:
            seeds = seeds or rng.integers(2**31, size=self._count).tolist()
            self._episodes = [Episode(self._split, int(seed), 0) for seed in seeds]
        self._seen, self._tally = self._twin.reset(self._episodes), Tally(self._twin.scene)
        if self._renderer:
            self._renderer.begin(self._seen)
        return self._array(self._seen)

    def step(self, outputs: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float64], dict[str, dict[str, NDArray]]]:
        """The observations, the rewards and the info. After the last slot, the observations are still that slot's."""
        if (seen := self._seen) is None:
            raise gymnasium.error.ResetNeeded("Call reset: no episode is under way.")
        step = self._twin.step(self._action(outputs, seen))
        self._tally.add(step)
        if self._renderer:
            self._renderer.add(step)
        scores = step.scores
        costs = {
            "delay_slots": scores.mean(scores.delay_slots),
            "sop": scores.mean(scores.outage),
            "energy_j": step.energy_j,
        }
        if self._settings.limits.leaked_share < 1:
            costs["leaked_share"] = scores.mean(step.leaked_packets) / self._settings.service.arrival_rate
        rewards, *values = torch.stack([step.reward, *costs.values()]).numpy(force=True).astype(float)
        info = {"costs": dict(zip(costs, values, strict=True))}
        self._seen = None  # If SUMO fails, only a reset can follow.
        self._seen = self._twin.advance()
        if self._seen is None:
            info["metrics"] = self._tally.metrics()
        return self._array(self._seen or seen), rewards, info

    def frames(self) -> list[NDArray[np.uint8]] | None:
        return self._renderer.frames() if self._renderer and self._episodes else None

    def close(self) -> None:
        self._resources.close()

    def _array(self, seen: Observation) -> NDArray[np.float32]:
        return self._observe(seen, self._twin.scene).numpy(force=True).astype(np.float32)

    def _action(self, outputs: NDArray, seen: Observation) -> Action:
        if outputs.shape != (self._count, *self.action_space.shape) or np.isnan(outputs).any():
            raise InputError(f"Each environment's action must be {self.action_space.shape[0]} numbers in [-1, 1].")
        squashed, state = torch.from_numpy(outputs.clip(-1, 1)).to(self._twin.scene.device), seen.state
        if self._raw:
            return from_raw(squashed, state.active_users, self._settings)
        return from_beams(state, PathStatistics.of(state.cascaded), squashed, self._settings).action


def _bounded_state(observation: Observation, scene: Scene) -> Tensor:
    return flat_state(observation, scene).clamp(-BOUND, BOUND)


class _EmptyRoads:
    """Gives an observation's shape without starting SUMO."""

    lockstep = False

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        yield Cars(
            np.zeros((len(episodes), 1, 1), np.int64),
            *(np.zeros((len(episodes), 1, 1, size), np.float32) for size in (2, 2, 2, 3)),
        )
