"""Algorithm 1: play, update, adjust the multipliers, validate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from agents.controller import evaluate, side_by_side
from agents.features import digest
from agents.hcsac import Aftermath, HcSac, Sample
from agents.multipliers import Multipliers, relative_errors
from agents.policy import PolicyController, groups_of
from agents.replay import Replay
from agents.settings import LearnerSettings
from bridge.episodes import episode_range
from sumo_networks.errors import StartwinError
from twin.environment import Observation, Twin
from twin.metrics import Metrics, Tally, join

EPISODES_PER_REPORT = 8


@dataclass(frozen=True)
class Progress:
    """The state of a training, after a few episodes."""

    updates: int
    episodes: int
    training: Metrics
    """The episodes since the last report, played with exploration."""
    learner: dict[str, float]
    """Losses, temperatures and multipliers."""
    validation: Metrics | None
    best: bool
    """Whether this validation is the best so far."""


class Training:
    """Iterate to train. `agent.policy` is the policy that each report speaks of."""

    def __init__(self, twin: Twin, validation_twin: Twin, learner: LearnerSettings, seed: int) -> None:
        self._twin, self._validation_twin, self._learner, self._seed = twin, validation_twin, learner, seed
        self.agent = HcSac(twin.settings, learner, seed, twin.scene.device)
        self._replay: Replay[Sample] = Replay(learner.replay_slots)
        self._multipliers = Multipliers(learner.max_multiplier)
        self._losses = torch.zeros(2)
        self._updates = self._episodes = 0

    def __iter__(self) -> Iterator[Progress]:
        learner, settings = self._learner, self._twin.settings
        best, validations = -math.inf, 0
        while self._updates < learner.updates:
            batches = [self._play()]
            while len(batches) * len(batches[0]["sop"]) < EPISODES_PER_REPORT and self._updates < learner.updates:
                batches.append(self._play())
            metrics = join(batches)
            self._multipliers.update(relative_errors(metrics, settings))
            self.agent.multipliers.copy_(torch.from_numpy(self._multipliers.values))
            validation, merit = None, -math.inf
            if (due := self._updates * learner.validations // learner.updates) > validations:
                validations, validation = due, self._validate()
                merit = self._merit(validation)
            yield Progress(self._updates, self._episodes, metrics, self._vitals(), validation, best=merit > best)
            best = max(best, merit)

    def _play(self) -> Metrics:
        """One batch of episodes, with updates after every slot."""
        twin, agent, learner = self._twin, self.agent, self._learner
        count = 1 if twin.traffic.lockstep else min(learner.side_by_side, side_by_side(twin.settings))
        observation: Observation | None
        observation = twin.reset(episode_range("training", self._seed, self._episodes, self._episodes + count))
        self._episodes += count
        tally = Tally(twin.settings)
        before: Aftermath | None = None
        while observation is not None:
            with torch.no_grad():
                situation = digest(observation, twin.scene)
                groups = groups_of(situation)
                action = agent.policy(situation, groups, twin.settings, agent.generator).action
                self._require_finite(action.power_w, action.move_m, action.phases)
                step, observation = twin.step(action)
                after, _ = agent.aftermath(situation, groups, action.move_m, step.service.backlog)
            before = before or replace(after, goes_on=0 * after.goes_on)  # Nothing leads to the first slot.
            self._replay.add(Sample(before, situation, step.truth.state if twin.settings.radio.csi_error else None))
            before = after
            tally.add(step)
            for _ in range(min(learner.updates_per_slot, learner.updates - self._updates)):
                sample = self._replay.sample(learner.batch_size, agent.generator)
                self._losses = agent.update(sample, self._updates / learner.updates)
                self._updates += 1
        return tally.metrics()

    def _require_finite(self, *values: Tensor | None) -> None:
        if not all(math.isfinite(value.sum()) for value in values if value is not None):
            raise StartwinError(f"Training diverged after {self._updates} updates. Lower learner.learning_rate.")

    def _validate(self) -> Metrics:
        twin = self._validation_twin
        self._require_finite(*(weight.detach() for weight in self.agent.policy.parameters()))
        episodes = episode_range("validation", self._seed, 0, self._learner.validation_episodes)
        return evaluate(twin, PolicyController(twin.scene, self.agent.policy), episodes)

    def _merit(self, validation: Metrics) -> float:
        """The mean reward, less the largest multiplier's penalty for each aim that is missed."""
        missed = relative_errors(validation, self._twin.settings).clip(min=0).sum()
        return float(np.mean(validation["reward"]) - self._learner.max_multiplier * missed)

    def _vitals(self) -> dict[str, float]:
        names = ["critic_loss", "actor_loss", "high_temperature", "low_temperature"]
        names += [f"multiplier_{name}" for name in self._twin.settings.episode_limits]
        values = [*self._losses.tolist(), *self.agent.log_temperature.exp().tolist(), *self._multipliers.values.tolist()]
        return dict(zip(names, values, strict=True))
