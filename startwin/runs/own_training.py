"""Training a user's learner. It runs its own loop, so the environment counts its budget and calls the validations."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from agents.settings import LearnerSettings
from agents.training.reviews import Progress, Reviews
from bridge.episodes import Episode, episode_range
from startwin.gym.batch import EpisodeBatch
from startwin.gym.environments import BatchVectorEnv
from startwin.gym.learner import Learner
from startwin.users_code.own_policy import OwnPolicy, actions_of
from startwin_core.errors import InputError
from twin.control.controller import side_by_side
from twin.environment import Twin
from twin.service.metrics import Metrics, join


class _BudgetSpent(BaseException):
    """Ends a loop that would go on, whatever errors it catches."""


class OwnTraining(Reviews):
    def __init__(self, kind: type[Learner], settings: LearnerSettings, twin: Twin, validation: Twin, seed: int) -> None:
        super().__init__(settings, [twin], [validation], seed)
        self._own = OwnPolicy(kind, twin.scene, seed)
        self._played: list[Metrics] = []
        self._steps, self._seen = 0, np.zeros(0)
        self._batch = _CountedBatch(self, twin, min(settings.side_by_side, side_by_side(twin), self.budget))
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002  Users' code may draw from the global generators.
        torch.manual_seed(seed)
        self._learner = kind(BatchVectorEnv(self._batch), seed)
        self._own.state_of(self._learner)

    @property
    def policy(self) -> OwnPolicy:
        return self._own

    def run(self, record: Callable[[Progress], None]) -> None:
        self._record = record
        with suppress(_BudgetSpent):
            self._learner.learn(self.budget * self._frames, self._settings.updates)
        if not self._steps:
            raise InputError(f"{type(self._learner).__name__}.learn must step the environments that it was given.")
        self._report(self._played or [self._batch.metrics()], last=True)

    @property
    def _frames(self) -> int:
        return self._twins[0].settings.episode.all_frames

    def before_step(self) -> None:
        """A report waits for the next step, so that the updates on the last one count."""
        if self._steps >= self.budget * self._frames:
            raise _BudgetSpent
        if sum(len(each["reward"]) for each in self._played) >= self.EPISODES_PER_REVIEW:
            self._report(self._played)

    def after_step(self, seen: NDArray, metrics: Metrics | None) -> None:
        self._steps, self._seen = self._steps + len(seen), seen
        self._played += [metrics] if metrics else []

    def _report(self, played: list[Metrics], last: bool = False) -> None:
        self.episodes, self._played = min(self._steps // self._frames, self.budget), []
        self._record(self.review(join(played), self._twins[0].settings, None, {}, last))

    def _validate(self) -> tuple[Metrics, float]:
        """Of a copy, which must act as the learner does, or the run would store another policy than was trained."""
        self._own.load_state_dict(self._own.state_of(self._learner))
        with torch.no_grad():
            live, stored = (actions_of(each, self._seen.copy()) for each in (self._learner, self._own.theirs))
        if not np.allclose(live, stored, atol=1e-4, equal_nan=True):
            raise InputError(
                f"A copy of {type(self._learner).__name__} with its state_dict acts otherwise than it does. "
                "act must not explore, and state_dict must hold all that it reads, such as a normaliser."
            )
        return super()._validate()


class _CountedBatch(EpisodeBatch):
    """It plays the episodes that our learners get, whichever seeds it is given."""

    def __init__(self, training: OwnTraining, twin: Twin, count: int) -> None:
        super().__init__(twin, training.policy.spaces, count)
        self._training, self._begun, self._stepped = training, -count, True

    def episodes_for(self, seeds: Sequence[int | None], rng: np.random.Generator) -> list[Episode]:
        self._begun, self._stepped = self._begun + self.count * self._stepped, False
        return episode_range("training", self._training.seed, self._begun, self._begun + self.count)

    def step(self, outputs: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float64], dict[str, Any]]:
        self._training.before_step()
        seen, rewards, info = super().step(outputs)
        self._training.after_step(
            seen, info.get("metrics") and {name: each.copy() for name, each in info["metrics"].items()}
        )
        self._stepped = True
        return seen, rewards, info

    def metrics(self) -> Metrics:
        return self._tally.metrics()
