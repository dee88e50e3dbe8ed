"""Stable-Baselines3 on StarTwin-v0. As a script, given ELEMENTS and SHARE_OF_BUDGET: its SAC as in Table 4."""

import sys

import gymnasium
import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import startwin  # noqa: F401


class Batched(DummyVecEnv):
    """The natively vectorised twin as a VecEnv, so that the peer steps as fast as we do."""

    def __init__(self, count: int) -> None:
        self.twin = gymnasium.make_vec("StarTwin-v0", count, preset="paper")
        self.envs = [self.twin] * count
        VecEnv.__init__(self, count, self.twin.single_observation_space, self.twin.single_action_space)

    def get_attr(self, name: str, indices: object = None) -> list:
        return [getattr(self.twin, name)] * self.num_envs

    def reset(self) -> np.ndarray:
        return self.twin.reset(seed=0)[0]

    def step_wait(self) -> tuple:
        seen, rewards, ended, *_ = self.twin.step(self.actions)
        return self.twin.reset()[0] if ended.all() else seen, rewards, ended, [{} for _ in ended]


def validate(model: BaseAlgorithm, episodes: int = 64) -> dict[str, float]:
    envs, info = gymnasium.make_vec("StarTwin-v0", episodes, preset="paper", split="validation"), {}
    seen, _ = envs.reset(seed=0)
    while "metrics" not in info:
        seen, *_, info = envs.step(model.predict(seen, deterministic=True)[0])
    envs.close()
    return {name: values.mean() for name, values in info["metrics"].items()}


if __name__ == "__main__":
    elements, share = int(sys.argv[1]), float(sys.argv[2])
    with gymnasium.make("StarTwin-v0", preset="paper", action="raw", settings={"surface.elements": elements}) as env:
        table_4 = {"learning_rate": 1e-4, "buffer_size": 100_000, "policy_kwargs": {"net_arch": [256, 256, 128]}}
        SAC("MlpPolicy", env, learning_starts=round(2200 * share), seed=0, **table_4).learn(round(12_600 * share))
