"""What a user's own learner is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike, NDArray
from torch import nn

from startwin.gym.spaces import ActionKind, Observer


class Learner(ABC):
    """It runs its own loop on `envs`, while startwin counts the budget, validates it and keeps its best state."""

    action: ActionKind = "beams"
    observation: Observer | None = None
    """Gymnasium's options of those names. Give the latter as a staticmethod."""

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self.envs, self.seed = envs, seed

    @abstractmethod
    def learn(self, steps: int, updates: int) -> None:
        """Play `steps` slots or frames, counted over all environments. Our learners make `updates` in that time."""

    @abstractmethod
    def act(self, observations: NDArray[np.float32]) -> ArrayLike:
        """The actions for any number of observations, without exploring."""

    def state_dict(self) -> Mapping[str, Any]:
        """All that `act` depends on, as tensors or arrays. By default, of the attributes that are PyTorch modules."""
        return _modules_of(self).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """It gets tensors."""
        _modules_of(self).load_state_dict(state)


def _modules_of(learner: Learner) -> nn.Module:
    return nn.ModuleDict({f"_{name}": part for name, part in vars(learner).items() if isinstance(part, nn.Module)})
