"""Algorithm 1, for every learner: play, update, review the limits, validate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agents.policy import PolicyController
from agents.training.learner import Learner
from agents.training.multipliers import LIMITS, relative_errors
from agents.training.stateful import State, Stateful
from bridge.episodes import episode_range
from startwin_core.errors import StartwinError
from twin.control.controller import evaluate, side_by_side
from twin.environment import Twin
from twin.service.metrics import Metrics, Tally, join

EPISODES_PER_REVIEW = 5


@dataclass(frozen=True)
class Progress:
    """The state of a training, after a few episodes."""

    episodes: int
    updates: int
    training: Metrics
    """The episodes since the last report, played with exploration."""
    diagnostics: dict[str, float]
    """Losses, temperatures and multipliers."""
    validation: Metrics | None
    best: bool
    """Whether this validation is the best so far."""


class Training(Stateful):
    """Iterate to train; each report speaks of `agent.policy` as it then is, and the state may be saved then.

    Batches of episodes come from each of `twins` in turn. `validation_twins` are the same scenarios on other traffic.
    """

    unsaved = ("_twins", "_validation_twins")

    def __init__(self, agent: Learner, twins: Sequence[Twin], validation_twins: Sequence[Twin], seed: int) -> None:
        self.agent, self._twins, self._validation_twins, self._seed = agent, twins, validation_twins, seed
        self.budget = agent.learner.episode_budget(twins[0].traffic.lockstep, twins[0].settings.episode.frames)
        self._recent_errors, self._recent_reviews = np.zeros(len(LIMITS)), 0
        self.episodes = self._slots = self._updates = self._turn = self._validations = 0
        self._best = -math.inf

    def __iter__(self) -> Iterator[Progress]:
        agent = self.agent
        while self.episodes < self.budget:
            twin, self._turn = self._twins[self._turn % len(self._twins)], self._turn + 1
            stop, batches = min(self.episodes + EPISODES_PER_REVIEW, self.budget), []
            while self.episodes < stop:
                batches.append(self._play(twin))
            metrics = join(batches)
            agent.review(metrics, twin.settings)
            self._recent_errors += relative_errors(metrics, twin.settings)
            self._recent_reviews += 1
            validation, merit = None, -math.inf
            if (due := self.episodes * agent.learner.validations // self.budget) > self._validations:
                self._validations, (validation, merit) = due, self._validate()
            best, self._best = merit > self._best, max(self._best, merit)
            yield Progress(self.episodes, self._updates, metrics, self._diagnostics(), validation, best)

    def load_state_dict(self, state: State) -> None:
        """Scenarios may nest their slots differently. So the replay is shown one of each, which the state replaces."""
        for twin in self._twins if len(self._twins) > 1 else ():
            self._play(twin, learning=False)
        super().load_state_dict(state)

    def _play(self, twin: Twin, learning: bool = True) -> Metrics:
        """One batch of episodes, with the updates that fall due."""
        agent, settings = self.agent, twin.settings
        count = min(agent.learner.side_by_side, side_by_side(twin)) if learning else 1
        episodes = episode_range("training", self._seed, self.episodes, min(self.episodes + count, self.budget))
        self.episodes += len(episodes) * learning
        senses, tally = PolicyController(twin.scene, agent.policy), Tally(twin.scene)
        senses.reset(episodes)
        seen = senses.perceive(twin.reset(episodes))
        while seen is not None:
            with torch.no_grad():
                step = twin.step(agent.explore(seen, settings), trusted=True)
                next_seen = senses.perceive(observation) if (observation := twin.advance()) else None
                agent.remember(seen, step, next_seen, settings)
            tally.add(step)
            seen, self._slots = next_seen, self._slots + len(episodes)
            if learning and (seen is None or not agent.on_policy):
                self._catch_up(settings.episode.all_frames)
        self._require_finite()
        return tally.metrics()

    def _catch_up(self, slots_an_episode: int) -> None:
        learner, slots = self.agent.learner, self.budget * slots_an_episode
        warm_up = min(learner.warm_up_slots, slots - 1)
        while self._updates < learner.updates * (self._slots - warm_up) // (slots - warm_up):
            self.agent.learn(self._updates / learner.updates)
            self._updates += 1

    def _require_finite(self) -> None:
        if not math.isfinite(torch.nn.utils.get_total_norm(self.agent.policy.parameters()).detach()):
            raise StartwinError(f"Training diverged after {self._updates} updates. Lower learner.learning_rate.")

    def _validate(self) -> tuple[Metrics, float]:
        """The metrics, and their merit: the mean reward, less the largest multiplier's penalty for each missed aim.

        An aim must also be met by the latest training episodes. The validation episodes are always the same ones, and
        where they happen to be easy, the best policy on them is one that breaks a limit elsewhere.
        """
        learner, twins = self.agent.learner, self._validation_twins
        episodes = episode_range("validation", self._seed, 0, math.ceil(learner.validation_episodes / len(twins)))
        results = [evaluate(twin, PolicyController(twin.scene, self.agent.policy), episodes) for twin in twins]
        errors = [relative_errors(result, twin.settings) for result, twin in zip(results, twins, strict=True)]
        worst = np.maximum(np.mean(errors, axis=0), self._recent_errors / self._recent_reviews)
        self._recent_errors, self._recent_reviews = np.zeros(len(LIMITS)), 0
        metrics = join(results)
        return metrics, float(metrics["reward"].mean() - learner.max_multiplier * worst.clip(min=0).sum())

    def _diagnostics(self) -> dict[str, float]:
        values = dict(zip(LIMITS, self.agent.policy.multipliers.tolist(), strict=True))
        limits = self._twins[0].settings.episode_limits
        return self.agent.take_diagnostics() | {f"multiplier_{name}": values[name] for name in limits}
