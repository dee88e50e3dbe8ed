"""What every training shares: the budget, the validations, and the choice of the policy to keep."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from agents.policy import Policy, PolicyController
from agents.settings import LearnerSettings
from agents.training.multipliers import LIMITS, relative_errors
from agents.training.stateful import Stateful
from bridge.episodes import episode_range
from twin.control.controller import evaluate
from twin.environment import Twin
from twin.service.metrics import Metrics, join
from twin.settings import TwinSettings


@dataclass(frozen=True)
class Progress:
    """The state of a training, after a few episodes."""

    episodes: int
    updates: int | None
    """None for a learner that runs its own loop."""
    training: Metrics
    """The episodes since the last report, played with exploration."""
    diagnostics: dict[str, float]
    """Losses, temperatures and multipliers."""
    validation: Metrics | None
    best: bool
    """Whether this validation is the best so far."""


class Reviews(Stateful, ABC):
    """`validation_twins` are the scenarios of `twins` on other traffic."""

    EPISODES_PER_REVIEW = 5
    unsaved: ClassVar[tuple[str, ...]] = ("_settings", "_twins", "_validation_twins", "_controllers")

    def __init__(
        self, settings: LearnerSettings, twins: Sequence[Twin], validation_twins: Sequence[Twin], seed: int
    ) -> None:
        self._settings, self._twins, self._validation_twins, self._seed = settings, twins, validation_twins, seed
        self.budget = settings.episode_budget(twins[0].traffic.lockstep, twins[0].settings.episode.frames)
        self._recent_errors, self._recent_reviews = np.zeros(len(LIMITS)), 0
        self.episodes = self._validations = 0
        self._best, self._controllers = -math.inf, dict[Twin, PolicyController]()

    @property
    def seed(self) -> int:
        return self._seed

    @property
    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def run(self, record: Callable[[Progress], None]) -> None:
        """Each report speaks of `policy` as it then is."""

    def controller_in(self, twin: Twin) -> PolicyController:
        """Always the same one, which keeps its graphs."""
        if twin not in self._controllers:
            self._controllers[twin] = PolicyController(twin.scene, self.policy)
        return self._controllers[twin]

    def review(
        self,
        metrics: Metrics,
        settings: TwinSettings,
        updates: int | None,
        losses: dict[str, float],
        last: bool = False,
    ) -> Progress:
        """Of the episodes since the last review. It validates if that is due, or if this is the `last`."""
        self._recent_errors += relative_errors(metrics, settings)
        self._recent_reviews += 1
        validation, merit = None, -math.inf
        if (due := self.episodes * self._settings.validations // self.budget) > self._validations or last:
            self._validations, (validation, merit) = due, self._validate()
        best, self._best = merit > self._best, max(self._best, merit)
        values = dict(zip(LIMITS, self.policy.multipliers.tolist(), strict=True))
        multipliers = {f"multiplier_{name}": values[name] for name in self._twins[0].settings.episode_limits}
        return Progress(self.episodes, updates, metrics, losses | multipliers, validation, best)

    def _validate(self) -> tuple[Metrics, float]:
        """The metrics, and their merit: the mean reward, less the largest multiplier's penalty for each missed aim.

        An aim must also be met by the latest training episodes. The validation episodes are always the same ones, and
        where they happen to be easy, the best policy on them is one that breaks a limit elsewhere.
        """
        learner, twins = self._settings, self._validation_twins
        episodes = episode_range("validation", self._seed, 0, math.ceil(learner.validation_episodes / len(twins)))
        results = [evaluate(twin, self.controller_in(twin), episodes) for twin in twins]
        errors = [relative_errors(result, twin.settings) for result, twin in zip(results, twins, strict=True)]
        worst = np.maximum(np.mean(errors, axis=0), self._recent_errors / self._recent_reviews)
        self._recent_errors, self._recent_reviews = np.zeros(len(LIMITS)), 0
        metrics = join(results)
        return metrics, float(metrics["reward"].mean() - learner.max_multiplier * worst.clip(min=0).sum())
