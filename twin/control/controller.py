"""What a controller is, and how one plays episodes."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from bridge.episodes import Episode
from twin.control.action import Action
from twin.control.observation import Observation
from twin.environment import Step, Twin
from twin.scene import Scene
from twin.service.metrics import Metrics, Tally, join

CPU_BATCH_PATHS = 2**19
"""Paths through the surface (episodes x cars x elements) that are stepped side by side at most."""
GPU_BYTES_A_PATH = 1024
FEW_EPISODES = 64
"""Up to this many may have four times those paths, since fewer spend most of their time on small operations."""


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
        if twin.scene.device.type == "cuda":
            torch.cuda.synchronize()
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


def side_by_side(twin: Twin) -> int:
    """How many episodes to step together, which bounds memory."""
    settings, device = twin.settings, twin.scene.device
    paths = (
        torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_A_PATH
        if device.type == "cuda"
        else CPU_BATCH_PATHS
    )
    cars, antennas = max(settings.vehicles.seats, 8), settings.radio.bs_antennas
    each = (cars + antennas // 2) * max(
        settings.surface.elements, settings.episode.slots, settings.episode.all_frames // 16, 64
    )
    each = max(each, cars * cars) if settings.needs_matrix else each
    each *= 2 if settings.channel.doppler else 1
    least = min(FEW_EPISODES, 4 * paths // each) if device.type == "cpu" else 1
    return 1 if twin.traffic.lockstep else max(1, least, paths // each)


def evaluate(
    twin: Twin,
    controller: Controller,
    episodes: Sequence[Episode],
    on_step: Callable[[Step], None] = lambda step: None,
    timing: Timing | None = None,
) -> Metrics:
    """Play the episodes, in batches, and return each one's metrics."""
    size, batches = side_by_side(twin), []
    for start in range(0, len(episodes), size):
        tally = Tally(twin.scene)
        for step in play(twin, controller, episodes[start : start + size], timing):
            tally.add(step)
            on_step(step)
        batches.append(tally.metrics())
    return join(batches)
