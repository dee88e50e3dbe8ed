"""Training into a run folder."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from agents.learner import Setup
from agents.schemes import make_learner
from agents.training import Progress, Training
from startwin.config import Config
from startwin.runs import Run
from startwin.terminal import progress
from startwin.trees import flatten
from startwin.world import open_world
from sumo_networks.errors import InputError
from sumo_networks.storage import require_unused
from twin.metrics import Metrics, estimate

VARIED_SCENARIOS = 8


def train(config: Config, out: Path, traffic: str = "recorded", device: str = "cpu", quiet: bool = False) -> Run:
    """Train `config.agent`, keeping the policy that did best on the validation episodes."""
    require_unused(out)
    scenarios = training_scenarios(config)
    learner = config.learner
    budget = learner.episode_budget(lockstep=traffic == "live")
    with ExitStack() as stack:
        worlds = [stack.enter_context(open_world(scenario, device)) for scenario in scenarios]
        if traffic == "live":
            twins = [world.twin("live") for world in worlds]
        else:
            traces = math.ceil(min(learner.traffic_episodes, budget) / len(worlds))
            twins = [world.pooled_twin("training", config.seed, traces, quiet) for world in worlds]
        each = math.ceil(learner.validation_episodes / len(worlds))
        validation_twins = [world.validation_twin(config.seed, each, quiet) for world in worlds]
        agent = make_learner(
            config.agent, Setup(learner, [twin.settings for twin in twins], config.seed, worlds[0].scene.device)
        )
        run = Run.create(out, config, traffic)
        board = stack.enter_context(closing(SummaryWriter(str(out / "tensorboard"))))
        advance = stack.enter_context(progress(f"Training {config.agent}", budget, quiet))
        for report in Training(agent, twins, validation_twins, config.seed):
            row = _history_row(report)
            advance(report.episodes - (run.history[-1]["episodes"] if run.history else 0), _note(row))
            run.history.append(row)
            for name, value in flatten(
                {key: row[key] for key in row.keys() & {"training", "validation", "learner"}}
            ).items():
                board.add_scalar(name.replace(".", "/"), math.nan if value is None else value, report.episodes)
            if report.best:
                run.save_policy(agent.policy)
            if report.validation:
                run.save()
    run.finished = True
    run.save()
    return run


def training_scenarios(config: Config) -> list[Config]:
    """One scenario for each site or, with ranges, a Latin hypercube over them that includes their ends."""
    sites = (config.site, *config.more_sites)
    count = math.ceil(VARIED_SCENARIOS / len(sites)) * len(sites) if config.vary else len(sites)
    if count > 1 and config.agent == "hcsac-paper":
        raise InputError("hcsac-paper has networks of a fixed size and one map, so it trains on a single scenario.")
    current, rng = flatten(config.twin.model_dump()), np.random.default_rng(config.seed)
    draws: dict[str, Iterator[Any]] = {}
    for key, (low, high) in config.vary.items():
        if not isinstance(current.get(key), int | float) or key.startswith("episode."):
            raise InputError(f"'{key}' cannot be varied. Name a number outside [episode], such as vehicles.users.")
        values = rng.permutation(np.linspace(low, high, count)).tolist()
        draws[key] = map(round, values) if isinstance(current[key], int) else iter(values)
    return [
        config.changed({"site": sites[index % len(sites)], **{key: next(values) for key, values in draws.items()}})
        for index in range(count)
    ]


def _means(metrics: Metrics) -> dict[str, float | None]:
    return {name: estimate(values).mean for name, values in metrics.items()}


def _history_row(report: Progress) -> dict[str, Any]:
    row = {
        "episodes": report.episodes,
        "updates": report.updates,
        "training": _means(report.training),
        "learner": report.vitals,
    }
    return row | {"validation": _means(report.validation), "best": report.best} if report.validation else row


def _note(row: dict[str, Any]) -> str | None:
    if "validation" not in row:
        return None
    means = {name: math.nan if value is None else value for name, value in row["validation"].items()}
    return f"reward {means['reward']:.2f}, delay {means['delay_slots']:.1f}, SOP {means['sop']:.2f}"
