"""What every learned policy offers, and how one becomes a controller."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from agents.optimiser.backlog import FutureDelay
from agents.training.multipliers import LIMITS
from bridge.episodes import Episode
from startwin_core.graphs.graphed import Graphed
from startwin_core.tensors import map_tensors, tensor_record
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.observation import Observation
from twin.geometry.uav import limit_move
from twin.scene import Scene
from twin.settings import TwinSettings


@tensor_record
class Proposals:
    """What a controller hands to `--refine`."""

    starts: Action
    """All but the move has a first axis of alternatives."""
    future_delay: FutureDelay | None = None
    later_chances: Tensor | None = None
    """What it has learned of where a backlog leads."""

    @classmethod
    def only(cls, action: Action) -> Self:
        return cls(replace(map_tensors(lambda part: part[None], action), move_m=action.move_m))


class Policy(nn.Module, ABC):
    multipliers: Tensor
    """The constraint multipliers that it was trained under."""
    is_pure = True
    """Whether its answers depend only on their arguments and its weights, so that graphs may repeat them."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("multipliers", torch.zeros(len(LIMITS)))

    @abstractmethod
    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Any:
        """The networks' input: a tensor, or a dataclass of tensors, with a leading axis of episodes."""

    def perceive_again(
        self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator], before: Any
    ) -> Any:
        """The same in a slot's later frames, where it may reuse what it saw `before`."""
        return self.perceive(observation, scene, rngs)

    @abstractmethod
    def act(self, seen: Any, settings: TwinSettings) -> Action:
        """The deterministic action."""

    def propose(self, seen: Any, settings: TwinSettings) -> Proposals:
        return Proposals.only(self.act(seen, settings))


class PolicyController(Controller):
    def __init__(self, scene: Scene, policy: Policy) -> None:
        super().__init__(scene)
        self.policy = policy
        self._first_seen: Any = None
        self._perceive, self._act = Graphed(self._sense, policy.is_pure), Graphed(self._decide, policy.is_pure)
        self._propose = Graphed(policy.propose, policy.is_pure)

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._rngs = [episode.rng("controller") for episode in episodes]

    def perceive(self, observation: Observation) -> Any:
        if observation.frame:
            return self._perceive(observation, (self._first_seen,))
        self._first_seen = self._perceive(observation, ())
        return self._first_seen

    @torch.no_grad()
    def act(self, observation: Observation) -> Action:
        return self._act(self.perceive(observation))

    @torch.no_grad()
    def propose(self, observation: Observation) -> Proposals:
        proposals = self._propose(self.perceive(observation), self.settings)
        return replace(proposals, starts=self._within_speed(proposals.starts))

    def _sense(self, observation: Observation, before: tuple) -> Any:
        perceive = self.policy.perceive_again if before else self.policy.perceive
        return perceive(observation, self.scene, self._rngs, *before)

    def _decide(self, seen: Any) -> Action:
        return self._within_speed(self.policy.act(seen, self.settings))

    def _within_speed(self, action: Action) -> Action:
        """That of its own scene, which may be below the twin's."""
        return replace(action, move_m=limit_move(action.move_m, self.settings.max_move_m, self.settings.max_climb_m))
