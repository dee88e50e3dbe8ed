"""A learner of your own: startwin train --agent examples/own_learner.py:Td3 --out runs/td3

It needs: pip install stable-baselines3
"""

import numpy as np
from stable_baselines3 import TD3
from stable_baselines3.common.noise import NormalActionNoise

import startwin


class Td3(startwin.Learner):
    def __init__(self, envs, seed):
        super().__init__(envs, seed)
        shape = envs.single_action_space.shape
        noise = NormalActionNoise(np.zeros(shape), np.full(shape, 0.3))
        self.model = TD3(
            "MlpPolicy",
            startwin.for_sb3(envs),
            gamma=0.3,
            learning_rate=3e-4,
            buffer_size=200_000,
            action_noise=noise,
            policy_kwargs={"net_arch": [128, 128]},
            seed=seed,
        )
        self.policy = self.model.policy  # Attributes that are PyTorch modules go into the run.

    def learn(self, steps, updates):
        self.model.learning_starts = steps // 10
        self.model.gradient_steps = max(1, round(updates * self.envs.num_envs / steps))
        self.model.learn(steps)

    def act(self, observations):
        return self.model.predict(observations, deterministic=True)[0]
