"""Observations and actions as arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bridge.episodes import Episode
from bridge.traffic.cars import Cars, Traffic
from startwin_core.errors import InputError
from startwin_core.graphs.graphed import Graphed
from twin.control.action import Action, from_raw, raw_layout
from twin.control.beam_action import beam_layout
from twin.control.flat_state import flat_state
from twin.control.isolation import isolated_observer
from twin.control.observation import Observation
from twin.control.slot_tools import beam_action
from twin.environment import Twin
from twin.scene import Scene

BOUND = 20.0
ActionKind = Literal["beams", "raw"]
Observer = Callable[[Observation, Scene], Tensor]


def require_choice(name: str, given: object, known: Sequence[object]) -> None:
    if given not in known:
        raise InputError(f"{name} must be {' or '.join(map(repr, known))}, not {given!r}.")


class Spaces:
    """Those of one environment."""

    def __init__(self, scene: Scene, action: ActionKind, observation: Observer | None) -> None:
        require_choice("action", action, ("beams", "raw"))
        self._scene, self._raw = scene, action == "raw"
        self._observe = isolated_observer(observation) if observation else Graphed(_bounded_state)
        self._decode = Graphed(self._action_of)
        shape = self.array(Twin(scene, EmptyRoads()).reset([Episode("training", 0, 0)])).shape[1:]
        bound = np.inf if observation else BOUND
        self.observation = gymnasium.spaces.Box(-bound, bound, shape, np.float32)
        self.action = gymnasium.spaces.Box(
            -1, 1, ((raw_layout if self._raw else beam_layout)(scene.settings).size,), np.float32
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers in an observation and in an action."""
        return math.prod(self.observation.shape), self.action.shape[0]

    def array(self, seen: Observation) -> NDArray[np.float32]:
        return self._observe(seen, self._scene).numpy(force=True).astype(np.float32)

    def decode(self, outputs: NDArray, seen: Observation) -> Action:
        if outputs.shape != (len(seen.queue), *self.action.shape) or np.isnan(outputs).any():
            raise InputError(f"Each environment's action must be {self.action.shape[0]} numbers in [-1, 1].")
        return self._decode(torch.from_numpy(outputs.clip(-1, 1)).to(self._scene.device), seen)

    def _action_of(self, squashed: Tensor, seen: Observation) -> Action:
        if self._raw:
            return from_raw(squashed, seen.state.active_users, self._scene.settings)
        return beam_action(seen, squashed, self._scene)


def _bounded_state(observation: Observation, scene: Scene) -> Tensor:
    return flat_state(observation, scene).clamp(-BOUND, BOUND)


class EmptyRoads(Traffic):
    """Gives an observation's shape without starting SUMO."""

    lockstep = False

    def play(self, episodes: Sequence[Episode]) -> Iterator[Cars]:
        yield Cars(
            np.zeros((len(episodes), 1, 1), np.int64),
            *(np.zeros((len(episodes), 1, 1, size), np.float32) for size in (2, 2, 2, 3)),
        )
