"""Algorithm 1, for every learner: play, update, review the limits, validate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agents.controller import evaluate, side_by_side
from agents.learner import Learner
from agents.multipliers import relative_errors
from agents.policy import PolicyController
from bridge.episodes import episode_range
from sumo_networks.errors import StartwinError
from twin.environment import Twin
from twin.metrics import Metrics, Tally, join
from twin.settings import TwinSettings

EPISODES_PER_REVIEW = 5


@dataclass(frozen=True)
class Progress:
    """The state of a training, after a few episodes."""

    episodes: int
    updates: int
    training: Metrics
    """The episodes since the last report, played with exploration."""
    vitals: dict[str, float]
    """Losses, temperatures and multipliers."""
    validation: Metrics | None
    best: bool
    """Whether this validation is the best so far."""


class Training:
    """Iterate to train; each report speaks of `agent.policy` as it then is.

    Batches of episodes come from each of `twins` in turn. `validation_twins` are the same scenarios on other traffic.
    """

    def __init__(self, agent: Learner, twins: Sequence[Twin], validation_twins: Sequence[Twin], seed: int) -> None:
        self.agent, self._twins, self._validation_twins, self._seed = agent, twins, validation_twins, seed
        self.budget = agent.learner.episode_budget(twins[0].traffic.lockstep)
        self._recent: list[tuple[Metrics, TwinSettings]] = []
        self._episodes = self._slots = self._updates = 0

    def __iter__(self) -> Iterator[Progress]:
        agent, best, validations, turn = self.agent, -math.inf, 0, 0
        while self._episodes < self.budget:
            twin, turn = self._twins[turn % len(self._twins)], turn + 1
            stop, batches = min(self._episodes + EPISODES_PER_REVIEW, self.budget), []
            while self._episodes < stop:
                batches.append(self._play(twin))
            metrics = join(batches)
            self._recent.append((metrics, twin.settings))
            validation, merit = None, -math.inf
            if (due := self._episodes * agent.learner.validations // self.budget) > validations:
                validations, (validation, merit) = due, self._validate()
            yield Progress(self._episodes, self._updates, metrics, self._vitals(), validation, best=merit > best)
            best = max(best, merit)
            agent.review(metrics, twin.settings)

    def _play(self, twin: Twin) -> Metrics:
        """One batch of episodes, with the updates that fall due."""
        agent, settings = self.agent, twin.settings
        count = 1 if twin.traffic.lockstep else min(agent.learner.side_by_side, side_by_side(settings))
        episodes = episode_range("training", self._seed, self._episodes, min(self._episodes + count, self.budget))
        self._episodes += len(episodes)
        senses, tally = PolicyController(twin.scene, agent.policy), Tally(settings)
        senses.reset(episodes)
        seen = senses.perceive(twin.reset(episodes))
        while seen is not None:
            self._require_finite()
            with torch.no_grad():
                step = twin.step(agent.explore(seen, settings))
                next_seen = senses.perceive(observation) if (observation := twin.advance()) else None
                agent.remember(seen, step, next_seen, settings)
            tally.add(step)
            seen, self._slots = next_seen, self._slots + len(episodes)
            if seen is None or not agent.on_policy:
                self._catch_up(settings.episode.slots)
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
        self._require_finite()
        learner, twins = self.agent.learner, self._validation_twins
        episodes = episode_range("validation", self._seed, 0, math.ceil(learner.validation_episodes / len(twins)))
        results = [evaluate(twin, PolicyController(twin.scene, self.agent.policy), episodes) for twin in twins]
        validated = [(result, twin.settings) for result, twin in zip(results, twins, strict=True)]
        errors = np.max(
            [np.mean([relative_errors(*pair) for pair in some], axis=0) for some in (validated, self._recent)], axis=0
        )
        self._recent = []
        metrics = join(results)
        return metrics, float(metrics["reward"].mean() - learner.max_multiplier * errors.clip(min=0).sum())

    def _vitals(self) -> dict[str, float]:
        names = [f"multiplier_{name}" for name in self._twins[0].settings.episode_limits]
        multipliers = dict(zip(names, self.agent.policy.multipliers.tolist(), strict=True))
        return {name: float(value) for name, value in self.agent.vitals.items()} | multipliers
