"""Our `sac`, `ppo` and `ddpg` beside Stable-Baselines3's, to show that the rivals are not weak.

Both get the beam action, the same training episodes and about as many updates, and play the same test episodes.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DDPG, PPO, SAC
from stable_baselines3.common.noise import NormalActionNoise

from startwin.config.compose import compose
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import play_test
from startwin.playing.world import open_world
from startwin.runs.training import train

BUDGET = {"episodes": 420, "updates": 1260, "side_by_side": 10, "validation_episodes": 96, "validations": 1}
TEST_EPISODES, SLOTS = 96, 30


def ours(agent: str) -> float:
    config = compose({"preset": "paper", "agent": agent, "learner": BUDGET})
    with TemporaryDirectory() as scratch, open_world(config) as world:
        run = train(config, Path(scratch) / "run", quiet=True)
        return play_test(NamedController(agent, run), config, world, TEST_EPISODES, "recorded", quiet=True)[
            "reward"
        ].mean


def theirs(agent: str) -> float:
    with gymnasium.make("StarTwin-v0", preset="paper") as env:
        shared = {"gamma": 0.8, "batch_size": 128, "seed": 0}
        if agent == "ppo":
            model = PPO("MlpPolicy", env, n_steps=1280, n_epochs=13, **shared)
        elif agent == "sac":
            model = SAC("MlpPolicy", env, train_freq=10, learning_rate=1e-3, **shared)
        else:
            noise = NormalActionNoise(np.zeros(env.action_space.shape), np.full(env.action_space.shape, 0.3))
            model = DDPG("MlpPolicy", env, train_freq=10, action_noise=noise, **shared)
        model.learn(BUDGET["episodes"] * SLOTS)
    rewards = []
    with gymnasium.make("StarTwin-v0", preset="paper", split="test") as env:
        for episode in range(TEST_EPISODES):
            observation, _ = env.reset(seed=None if episode else 0)
            for _ in range(SLOTS):
                observation, reward, *_ = env.step(model.predict(observation, deterministic=True)[0])
                rewards.append(reward)
    return float(np.mean(rewards))


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Learner | Our reward | Stable-Baselines3's |\n|---|---|---|")
    for name in ("sac", "ppo", "ddpg"):
        print(f"| `{name}` | {ours(name):.2f} | {theirs(name):.2f} |", flush=True)
