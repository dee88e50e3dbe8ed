"""What a controller is, and how one plays episodes."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from bridge.episodes import Episode
from twin.action import Action
from twin.environment import Observation, Step, Twin
from twin.metrics import Metrics, Tally, join
from twin.scene import Scene
from twin.settings import TwinSettings

BATCH_PATHS = 2**17
"""Paths through the surface (episodes x cars x elements) that are stepped side by side at most."""
BATCH_SLOTS = 2**16


class Controller(ABC):
    """Decides each slot, for a batch of episodes at once."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.settings = scene, scene.settings

    def reset(self, episodes: Sequence[Episode]) -> None:  # noqa: B027
        """Called before each batch. Draw any randomness from `episode.rng("controller")`."""

    @abstractmethod
    def act(self, observation: Observation) -> Action: ...


@dataclass
class Timing:
    decisions_s: list[float] = field(default_factory=list)
    stepping_s: float = 0.0
    """Deciding and stepping, without resets."""
    slots: int = 0


def play(
    twin: Twin, controller: Controller, episodes: Sequence[Episode], timing: Timing | None = None
) -> Iterator[Step]:
    """The steps of one batch of episodes."""
    timing = timing or Timing()
    controller.reset(episodes)
    observation: Observation | None = twin.reset(episodes)
    while observation is not None:
        started = time.perf_counter()
        with torch.no_grad():
            action = controller.act(observation)
        decided = time.perf_counter()
        step = twin.step(action)
        paused = time.perf_counter()
        yield step
        resumed = time.perf_counter()
        observation = twin.advance()
        if timing.decisions_s:  # The first slot pays for warming up.
            timing.stepping_s += paused - started + time.perf_counter() - resumed
            timing.slots += len(episodes)
        timing.decisions_s.append(decided - started)


def side_by_side(settings: TwinSettings) -> int:
    """How many recorded episodes to step together, which bounds memory."""
    paths = settings.vehicles.seats * settings.surface.elements
    return max(1, min(BATCH_PATHS // paths, BATCH_SLOTS // settings.episode.slots, 512))


def evaluate(
    twin: Twin,
    controller: Controller,
    episodes: Sequence[Episode],
    on_step: Callable[[Step], None] = lambda step: None,
    timing: Timing | None = None,
) -> Metrics:
    """Play the episodes, in batches, and return each one's metrics."""
    size = 1 if twin.traffic.lockstep else side_by_side(twin.settings)
    batches = []
    for start in range(0, len(episodes), size):
        tally = Tally(twin.settings)
        for step in play(twin, controller, episodes[start : start + size], timing):
            tally.add(step)
            on_step(step)
        batches.append(tally.metrics())
    return join(batches)
