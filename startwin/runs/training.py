"""Training into a run folder."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from agents.registry import is_own, scheme_of, short_name
from agents.schemes import make_learner
from agents.training.learner import Setup
from agents.training.loop import Training
from agents.training.reviews import Progress, Reviews
from startwin.config.compose import Config, beside, difference
from startwin.playing.world import open_world
from startwin.runs import RUN_FILE
from startwin.runs.folder import Run
from startwin.runs.own_training import OwnTraining
from startwin.text.terminal import progress
from startwin.users_code.own_policy import allow, load_learner
from startwin_core.errors import InputError
from startwin_core.storage import claim, require_unused
from startwin_core.trees import flatten
from sumo_networks.site import load_site
from twin.environment import Twin
from twin.service.metrics import Metrics, estimate

VARIED_SCENARIOS = 8
CHECKPOINT_EVERY_S = 120.0


def train(
    config: Config,
    out: Path,
    traffic: str = "recorded",
    device: str = "cpu",
    quiet: bool = False,
    resumed: Run | None = None,
    checkpoints: bool = True,
) -> Run:
    """Train `config.agent`, keeping the policy that did best on the validation episodes.

    `resumed` is the run that `out` already holds, which then goes on from its last checkpoint.
    """
    with claim(out), ExitStack() as stack:
        if (run := resumed) is None:
            require_unused(out)
            config = config.changed({"more_sites": [beside(site, Path.cwd() / RUN_FILE) for site in config.more_sites]})
            if is_own(config.agent):
                allow(config.agent)
                config = config.changed({"agent": beside(config.agent, Path.cwd() / RUN_FILE)})
        elif is_own(run.config.agent) and not run.finished:
            raise InputError(
                f"{out} cannot go on, since {short_name(run.config.agent)} runs its own loop. Its best policy so far "
                "can be played. To train it in full, choose another --out."
            )
        else:
            _require_same(run, config, traffic, device)
            config = run.scenario.changed({"code": config.code.model_dump()})
            if run.finished:
                return run
        training = _set_up(config, traffic, device, quiet, stack)
        run = run or Run.create(out, config, traffic, device)
        if isinstance(training, Training):
            run.rewind(training)
        board = stack.enter_context(closing(SummaryWriter(str(out / "tensorboard"), purge_step=training.episodes + 1)))
        advance = stack.enter_context(progress(f"Training {short_name(config.agent)}", training.budget, quiet))
        advance(done := training.episodes)
        saved = time.monotonic()

        def record(report: Progress) -> None:
            nonlocal done, saved
            run.history.append(row := _history_row(report))
            advance(report.episodes - done, _note(row))
            done = report.episodes
            for name, value in flatten({key: each for key, each in row.items() if isinstance(each, dict)}).items():
                board.add_scalar(name.replace(".", "/"), math.nan if value is None else value, done)
            if report.best:
                run.save_policy(training.policy)
            if report.validation or time.monotonic() - saved > CHECKPOINT_EVERY_S:
                run.save()
                if checkpoints and done < training.budget and isinstance(training, Training):
                    board.flush()
                    run.save_checkpoint(training)
                saved = time.monotonic()

        training.run(record)
        run.finish()
    return run


def _set_up(config: Config, traffic: str, device: str, quiet: bool, stack: ExitStack) -> Reviews:
    learner, theirs = config.learner, load_learner(config.agent) if is_own(config.agent) else None
    worlds = [stack.enter_context(open_world(scenario, device)) for scenario in training_scenarios(config)]
    if traffic == "live":
        twins = [world.twin("live") for world in worlds]
    else:
        traces = math.ceil(
            min(learner.traffic_episodes, learner.episode_budget(False, config.episode.frames)) / len(worlds)
        )
        twins = [world.pooled_twin("training", config.seed, traces, quiet) for world in worlds]
    twins = [Twin(twin.scene.with_frames(learner.frames), twin.traffic) for twin in twins]
    each, scene = math.ceil(learner.validation_episodes / len(worlds)), worlds[0].scene
    validation_twins = [world.validation_twin(config.seed, each, quiet) for world in worlds]
    if theirs:
        return OwnTraining(theirs, learner, twins[0], validation_twins[0], config.seed)
    setup = Setup(learner, [twin.settings for twin in twins], config.seed, scene.device, scene.reward)
    return Training(make_learner(config.agent, setup), twins, validation_twins, config.seed)


def _require_same(run: Run, config: Config, traffic: str, device: str) -> None:
    def terms(config: Config, traffic: str, device: str) -> dict[str, Any]:
        sites = [load_site(site).digest for site in (config.site, *config.more_sites)]
        code = {name: (address and address.rpartition(":")[2]) or None for name, address in config.code}
        rest = config.model_dump(exclude={"more_sites"}) | {
            "site": sites,
            "code": code,
            "agent": short_name(config.agent),
        }
        return rest | {"traffic": traffic, "device": device.partition(":")[0]}

    if changed := flatten(difference(terms(config, traffic, device), terms(run.scenario, run.traffic, run.device))):
        raise InputError(f"{run.folder} was begun with another {', '.join(changed)}. --resume cannot change that.")


def training_scenarios(config: Config) -> list[Config]:
    """One scenario for each site or, with ranges, a Latin hypercube over them that includes their ends."""
    sites = (config.site, *config.more_sites)
    count = math.ceil(VARIED_SCENARIOS / len(sites)) * len(sites) if config.vary else len(sites)
    if count > 1 and scheme_of(config.agent).fixed_size:
        raise InputError(
            f"{short_name(config.agent)} has networks of a fixed size and one map, so it trains on a single scenario."
        )
    current, rng = flatten(config.twin.model_dump()), np.random.default_rng(config.seed)
    draws: dict[str, Iterator[Any]] = {}
    for key, (low, high) in config.vary.items():
        if type(current.get(key)) not in (int, float) or key.startswith("episode."):
            raise InputError(f"'{key}' cannot be varied. Name a number outside [episode], such as vehicles.users.")
        values = rng.permutation(np.linspace(low, high, count)).tolist()
        draws[key] = map(round, values) if isinstance(current[key], int) else iter(values)
    return [
        config.swept({"site": sites[index % len(sites)], **{key: next(values) for key, values in draws.items()}})
        for index in range(count)
    ]


def _means(metrics: Metrics) -> dict[str, float | None]:
    return {name: estimate(values).mean for name, values in metrics.items()}


def _history_row(report: Progress) -> dict[str, Any]:
    row = {
        "episodes": report.episodes,
        "updates": report.updates,
        "training": _means(report.training),
        "learner": report.diagnostics,
    }
    return row | {"validation": _means(report.validation), "best": report.best} if report.validation else row


def _note(row: dict[str, Any]) -> str | None:
    if "validation" not in row:
        return None
    means = {name: math.nan if value is None else value for name, value in row["validation"].items()}
    leaks = "multiplier_leaked_share" in row["learner"]
    cost = f"leaked {means['leaked_share']:.3f}" if leaks else f"SOP {means['sop']:.2f}"
    return f"secure delivery {means['secure_delivery']:.3f}, reward {means['reward']:.2f}, {cost}"
