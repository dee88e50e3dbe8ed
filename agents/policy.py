"""What every learned policy offers, and how one becomes a controller."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.controller import Controller
from bridge.episodes import Episode
from twin.action import Action
from twin.environment import Observation
from twin.scene import Scene
from twin.settings import TwinSettings


class Policy(nn.Module, ABC):
    multipliers: Tensor
    """The constraint multipliers that it was trained under."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("multipliers", torch.zeros(3))

    @abstractmethod
    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Any:
        """The networks' input: a tensor, or a dataclass of tensors, with a leading axis of episodes."""

    @abstractmethod
    def act(self, seen: Any, settings: TwinSettings) -> Action:
        """The deterministic action."""


class PolicyController(Controller):
    def __init__(self, scene: Scene, policy: Policy) -> None:
        super().__init__(scene)
        self.policy = policy

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._rngs = [episode.rng("controller") for episode in episodes]

    def perceive(self, observation: Observation) -> Any:
        return self.policy.perceive(observation, self.scene, self._rngs)

    def act(self, observation: Observation) -> Action:
        return self.policy.act(self.perceive(observation), self.settings)


def log_std_of(spread: Tensor) -> Tensor:
    """A network's output as a log standard deviation, between -6 and 0."""
    return 3 * (spread + 0.5).tanh() - 3


def gaussian_log_prob(noise: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * noise.square() - 0.5 * math.log(2 * math.pi) - log_std


def squash(gaussian: Sequence[Tensor], generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """Sample and squash a (mean, spread) pair, and give the log density. Without a generator, squash the mean."""
    mean, spread = gaussian
    if generator is None:
        return mean.tanh(), torch.zeros_like(mean)
    log_std = log_std_of(spread)
    noise = torch.randn(mean.shape, generator=generator, device=mean.device)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    return raw.tanh(), gaussian_log_prob(noise, log_std) - 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
