"""The twin as a Gymnasium environment, single or vectorised."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from startwin.gym.batch import EpisodeBatch
from startwin.gym.options import open_batch
from startwin_core.errors import InputError

Info = dict[str, Any]
_METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}


class StarTwinEnv(gymnasium.Env):
    """`reset(seed=s)` plays episode 0 of seed s, and each later `reset()` the next episode."""

    metadata = dict(_METADATA)

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._batch, self.render_mode = open_batch(1, render_mode, **options), render_mode
        self.observation_space, self.action_space = self._batch.spaces.observation, self._batch.spaces.action

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[NDArray, Info]:
        super().reset(seed=seed)
        return self._batch.reset([seed], self.np_random)[0], {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, Info]:
        seen, rewards, info = self._batch.step(np.asarray(action, np.float32)[None])
        own = {group: {name: float(values[0]) for name, values in each.items()} for group, each in info.items()}
        return seen[0], float(rewards[0]), not self._batch.playing, False, own

    def render(self) -> Any:
        frames = self._batch.frames()
        return frames and frames[0]

    def close(self) -> None:
        self._batch.close()


class BatchVectorEnv(VectorEnv):
    """One batched twin, whose episodes end together. `reset(seed=s)` gives environment i the seed s + i."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, batch: EpisodeBatch, max_episode_steps: int | None = None) -> None:
        self._batch, self.num_envs, self._max_steps = batch, batch.count, max_episode_steps
        self.single_observation_space, self.single_action_space = batch.spaces.observation, batch.spaces.action
        self.observation_space = batch_space(self.single_observation_space, batch.count)
        self.action_space = batch_space(self.single_action_space, batch.count)
        self._ended, self._steps = False, 0

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[NDArray, Info]:
        count = self.num_envs
        seeds = (
            [None] * count
            if seed is None
            else list(range(seed, seed + count) if isinstance(seed, int | np.integer) else seed)
        )
        if len(seeds) != count or not np.all((options or {}).get("reset_mask", True)):
            raise InputError("The environments are reset together, with one seed or with one for each.")
        super().reset(seed=next((int(each) for each in seeds if each is not None), None))
        self._ended, self._steps = False, 0
        return self._batch.reset(seeds, self.np_random), {}

    def step(self, actions: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray, Info]:
        everyone = np.ones(self.num_envs, bool)
        if self._ended:
            return self.reset()[0], np.zeros(self.num_envs), ~everyone, ~everyone, {}
        seen, rewards, info = self._batch.step(np.asarray(actions, np.float32))
        self._steps += 1
        ended, truncated = not self._batch.playing, self._steps == self._max_steps
        self._ended = ended or truncated

        def masked(values: Info) -> Info:
            return values | {f"_{name}": everyone for name in values}

        return (
            seen,
            rewards,
            everyone & ended,
            everyone & truncated,
            masked({key: masked(each) for key, each in info.items()}),
        )

    def render(self) -> Any:
        frames = self._batch.frames()
        return frames and tuple(frames)

    def close_extras(self, **_: Any) -> None:
        self._batch.close()


class StarTwinVectorEnv(BatchVectorEnv):
    def __init__(
        self, num_envs: int = 1, render_mode: str | None = None, max_episode_steps: int | None = None, **options: Any
    ) -> None:
        if max_episode_steps == -1:  # As for `gymnasium.make`.
            max_episode_steps = None
        if max_episode_steps is not None and max_episode_steps < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")
        super().__init__(open_batch(num_envs, render_mode, **options), max_episode_steps)
        self.render_mode = render_mode
