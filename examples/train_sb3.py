"""Train Stable-Baselines3 on the twin: pip install stable-baselines3, then python examples/train_sb3.py [SLOTS]"""

import sys

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import startwin  # noqa: F401  Registers StarTwin-v0.

slots = int(sys.argv[1]) if len(sys.argv) > 1 else 30_000
with gymnasium.make("StarTwin-v0", preset="paper") as env:
    model = PPO("MlpPolicy", env, n_steps=min(slots, 960), batch_size=60, gamma=0.9, seed=0).learn(slots)

with gymnasium.make("StarTwin-v0", preset="paper", split="test") as env:
    env.reset(seed=0)
    episode_reward, _ = evaluate_policy(model, Monitor(env), n_eval_episodes=10)
print(f"Reward per slot on test episodes: {episode_reward / 30:.2f}")
