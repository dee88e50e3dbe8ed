"""What every learned policy offers, and how one becomes a controller."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from agents.optimiser.backlog import FutureDelay
from agents.training.multipliers import LIMITS
from bridge.episodes import Episode
from startwin_core.tensors import map_tensors, tensor_record
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.observation import Observation
from twin.geometry.uav import limit_move
from twin.scene import Scene
from twin.settings import TwinSettings

Answer = TypeVar("Answer")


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

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._rngs = [episode.rng("controller") for episode in episodes]

    def perceive(self, observation: Observation) -> Any:
        if observation.frame:
            return self.policy.perceive_again(observation, self.scene, self._rngs, self._first_seen)
        self._first_seen = self.policy.perceive(observation, self.scene, self._rngs)
        return self._first_seen

    def act(self, observation: Observation) -> Action:
        return self._within_speed(self._infer(self.policy.act, observation))

    def propose(self, observation: Observation) -> Proposals:
        proposals = self._infer(self.policy.propose, observation)
        return replace(proposals, starts=self._within_speed(proposals.starts))

    def _within_speed(self, action: Action) -> Action:
        """That of its own scene, which may be below the twin's."""
        return replace(action, move_m=limit_move(action.move_m, self.settings.max_move_m, self.settings.max_climb_m))

    def _infer(self, decide: Callable[[Any, TwinSettings], Answer], observation: Observation) -> Answer:
        """Inference mode is quicker, but its tensors cannot enter a gradient. So none may stay in a state's caches."""
        _ = observation.state.active_users
        if observation.feed is not None:
            state, observation = replace(observation.state), copy.copy(observation)
            vars(observation)["state"] = state
        with torch.inference_mode():
            answer = decide(self.perceive(observation), self.settings)
        return map_tensors(Tensor.clone, answer)
