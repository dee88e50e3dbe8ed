"""A vector environment as Stable-Baselines3 takes it, which differs from Gymnasium's in its resets and its infos."""

from typing import Any

from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv


class Sb3Envs(VecEnv):
    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> NDArray:
        seeds: Any = self._seeds
        self._reset_seeds()
        return self._envs.reset(seed=seeds)[0]

    def step_async(self, actions: NDArray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[NDArray, NDArray, NDArray, list[dict[str, Any]]]:
        seen, rewards, ended, truncated, info = self._envs.step(self._actions)
        infos = [_row(info, row) for row in range(self.num_envs)]
        if (done := ended | truncated).any():
            for row, own in enumerate(infos):
                own |= {"terminal_observation": seen[row], "TimeLimit.truncated": bool(truncated[row] > ended[row])}
            seen = self._envs.reset()[0]
        return seen, rewards, done, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._envs, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **options: Any) -> list[Any]:
        return [getattr(self._envs, method_name)(*arguments, **options)] * len(list(self._get_indices(indices)))

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _row(info: dict[str, Any], row: int) -> dict[str, Any]:
    return {
        name: _row(values, row) if isinstance(values, dict) else values[row]
        for name, values in info.items()
        if not name.startswith("_")
    }
