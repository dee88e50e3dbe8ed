"""Algorithm 1, for every learner: play, update, review the limits, validate."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from agents.policy import Policy
from agents.training.learner import Learner
from agents.training.reviews import Progress, Reviews
from agents.training.stateful import State
from bridge.episodes import episode_range
from startwin_core.errors import StartwinError
from twin.control.controller import side_by_side
from twin.environment import Twin
from twin.service.metrics import Metrics, Tally, join


class Training(Reviews):
    """Iterate to train; each report speaks of `policy` as it then is, and the state may be saved then.

    Batches of episodes come from each of `twins` in turn.
    """

    def __init__(self, agent: Learner, twins: Sequence[Twin], validation_twins: Sequence[Twin], seed: int) -> None:
        super().__init__(agent.learner, twins, validation_twins, seed)
        self.agent = agent
        self._slots = self._updates = self._turn = 0

    @property
    def policy(self) -> Policy:
        return self.agent.policy

    def run(self, record: Callable[[Progress], None]) -> None:
        for report in self:
            record(report)

    def __iter__(self) -> Iterator[Progress]:
        agent = self.agent
        while self.episodes < self.budget:
            twin, self._turn = self._twins[self._turn % len(self._twins)], self._turn + 1
            stop, batches = min(self.episodes + self.EPISODES_PER_REVIEW, self.budget), []
            while self.episodes < stop:
                batches.append(self._play(twin))
            metrics = join(batches)
            agent.review(metrics, twin.settings)
            yield self.review(metrics, twin.settings, self._updates, agent.take_diagnostics())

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
        senses, tally = self.controller_in(twin), Tally(twin.scene)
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
