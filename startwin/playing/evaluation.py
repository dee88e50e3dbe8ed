"""Playing test episodes, and summing them up."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

import numpy as np

from bridge.episodes import episode_range
from startwin.config.compose import Config
from startwin.playing.controllers import NamedController
from startwin.playing.world import World
from startwin.text.limits import Verdict
from startwin.text.terminal import progress
from startwin_core.errors import InputError
from twin.control.controller import Timing, evaluate
from twin.environment import Step
from twin.service.metrics import Estimate, Metrics, estimate

Watcher = Callable[[Step], None]


@dataclass(frozen=True)
class Result:
    label: str
    config: Config
    site_name: str
    live: bool
    metrics: Metrics
    timing: Timing

    def __getitem__(self, metric: str) -> Estimate:
        return estimate(self.metrics[metric])

    def less(self, other: "Result", metric: str) -> Estimate:
        """Paired on the same episodes."""
        return estimate(self.metrics[metric] - other.metrics[metric])

    @property
    def episodes(self) -> int:
        return len(self.metrics["reward"])

    @property
    def verdicts(self) -> list[Verdict]:
        return [Verdict(name, limit, self[name]) for name, limit in self.config.episode_limits.items()]

    def as_json(self) -> dict[str, Any]:
        timing = self.timing
        return {
            "controller": self.label,
            "site": self.site_name,
            "preset": self.config.preset,
            "seed": self.config.seed,
            "traffic": "live" if self.live else "recorded",
            "episodes": self.episodes,
            **{name: asdict(self[name]) for name in self.metrics},
            "limits": {
                each.metric: {"limit": each.limit, "kept": each.is_kept_on_average, "verdict": each.state}
                for each in self.verdicts
            },
            "decision_ms": 1e3 * median(timing.decisions_s[1:] or timing.decisions_s),
            "slots_per_s": timing.slots / timing.stepping_s if timing.slots else None,
        }


def play_test(
    named: NamedController,
    config: Config,
    world: World,
    episodes: int,
    traffic: str | None = None,
    watchers: Sequence[Watcher] = (),
    quiet: bool = False,
) -> Result:
    """Play the first test episodes of the configuration's seed."""
    twin, timing = world.twin(traffic), Timing()
    controller = named.make(world, config, quiet)
    world.prepare(names := episode_range("test", config.seed, 0, episodes), quiet)
    with progress(f"Evaluating {named.label}", episodes * config.episode.all_frames, quiet) as advance:

        def on_step(step: Step) -> None:
            advance(len(step.energy_j))
            for watch in watchers:
                watch(step)

        metrics = evaluate(twin, controller, names, on_step, timing)
    if np.isnan(metrics["sop"]).all():
        raise InputError(
            "No car ever entered the service area, so there is nothing to measure. Check the site's roads."
        )
    return Result(named.label, config, world.scene.site.info.name, twin.traffic.lockstep, metrics, timing)
