"""A channel law, a reward and an observation of your own.

The first two also work in every command:
startwin train --set code.channel_law=examples/own_ideas.py:rainy --set code.reward=examples/own_ideas.py:fair --out RUN
"""

from dataclasses import replace

import gymnasium
import torch

import startwin


def rainy(rays: startwin.Rays, settings: startwin.Settings) -> startwin.Propagation:
    """The paper's law, and 10 dB more for each kilometre."""
    dry = startwin.paper_law(rays, settings)
    return replace(dry, loss_db=dry.loss_db + 0.01 * rays.distance_m)


def fair(scores: startwin.Scores, settings: startwin.Settings) -> torch.Tensor:
    """Proportional fairness in the secrecy rates."""
    return scores.mean(torch.log1p(10 * scores.secrecy_mbps)) - 0.001 * scores.energy_j


def queues_and_place(observation: startwin.Observation, scene: startwin.Scene) -> torch.Tensor:
    return torch.cat([observation.queue.log1p(), observation.uav_xyz_m[:, :2] / scene.site.info.size_m], dim=-1)


if __name__ == "__main__":
    envs = gymnasium.make_vec("StarTwin-v0", num_envs=4, channel_law=rainy, reward=fair, observation=queues_and_place)
    seen, _ = envs.reset(seed=0)
    seen, rewards, *_ = envs.step(envs.action_space.sample())
    print(f"Observations {seen.shape}, mean reward {rewards.mean():.2f}")
    envs.close()
