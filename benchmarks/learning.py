"""Whole trainings, each beside its peer."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from pathlib import Path

import torch
from timing import ROOT, STARTWIN, Row, first_release, measure

from agents.policy import PolicyController
from agents.schemes import make_learner
from agents.training.learner import Setup
from agents.training.loop import Training
from bridge.episodes import episode_range
from startwin.config.compose import compose
from startwin.playing.world import open_world
from twin.control.controller import evaluate

TWICE_TABLE_8 = {"secrecy_mbps": 2 * 0.3928, "ssr": 2 * 0.1004, "delay_slots": 10.8471 / 2, "sop": 0.716 / 2}
PATIENCE = 10


def record_traffic() -> None:
    """Beforehand, so that neither side pays for it."""
    with open_world(compose({})) as world:
        world.pooled_twin("training", 0, 256)
        world.pooled_twin("validation", 0, 128)


def papers_training(scratch: Path) -> Iterator[Row]:
    record_traffic()
    for size, elements, share in (("Table 4", 64, 1), ("1,024 elements, a twentieth of the budget", 1024, 0.05)):
        budget = {"episodes": 420, "updates": 10_400, "warm_up_slots": 2200, "validations": 42}
        sets = [f"--set=learner.{name}={round(value * share)}" for name, value in budget.items()]
        command = ["train", "--agent=hcsac-paper", "--preset=paper", f"--set=surface.elements={elements}", *sets]
        ours, _ = measure(*STARTWIN, *command, f"--out=paper-{elements}", cwd=scratch)
        theirs, _ = measure(
            sys.executable, Path(__file__).with_name("sb3_peer.py"), str(elements), str(share), cwd=scratch
        )
        yield Row("`hcsac-paper`'s whole training", size, "Stable-Baselines3 SAC", f"{theirs / ours:.1f}x", "2x")


def beside_the_release(scratch: Path) -> Iterator[Row]:
    """Each records its own traffic. Today's code plays both policies, on the same test episodes."""
    seconds, rewards = [], []
    for folder in (first_release(scratch), ROOT):
        run, cache = scratch / f"default-{folder.name}", {"STARTWIN_CACHE": str(scratch / f"cache-{folder.name}")}
        brief = [f"--set=learner.{name}=1" for name in ("episodes", "updates", "validation_episodes", "validations")]
        train = (*STARTWIN, "train", "--preset=paper", "--seed=1")
        measure(*train, *brief, f"--out={run}-compiling", cwd=folder, variables=cache)
        seconds.append(measure(*train, f"--out={run}", cwd=folder, variables=cache)[0])
        command = [*STARTWIN, "eval", run, "--seed=2032", "--episodes=400", "--traffic=recorded", "--json"]
        rewards.append(json.loads(subprocess.check_output(command, cwd=ROOT))["reward"]["mean"])
    result = f"{seconds[0] / seconds[1]:.1f}x, to a reward of {rewards[1]:.2f} against {rewards[0]:.2f}"
    yield Row("A default training", "`paper`", "the first release", result, "2x")


def good_enough(means: dict[str, float]) -> bool:
    higher, lower = ("secrecy_mbps", "ssr"), ("delay_slots", "sop")
    return all(means[name] >= TWICE_TABLE_8[name] for name in higher) and all(
        means[name] <= TWICE_TABLE_8[name] for name in lower
    )


def _race(rounds: Iterator[Callable[[], dict[str, float]]], limit_s: float) -> float | None:
    """Seconds of training until the validation is good enough. A round trains a little, then yields its check."""
    seconds = 0.0
    while seconds < limit_s:
        started = time.perf_counter()
        validate = next(rounds)
        seconds += time.perf_counter() - started
        if good_enough(means := validate()):
            break
    print(f"after {seconds:.1f} s:", *(f"{name} {means[name]:.3f}" for name in TWICE_TABLE_8), file=sys.stderr)
    return seconds if good_enough(means) else None


def time_to_target() -> Iterator[Row]:
    """Each side has one thread. Its clock leaves out start-up, recording and the validations."""
    from sb3_peer import Batched, validate
    from stable_baselines3 import PPO, SAC

    threads, config = torch.get_num_threads(), compose({"preset": "paper"})
    torch.set_num_threads(1)
    with open_world(config) as world:
        twin, held_out = world.pooled_twin("training", 0, 256), world.pooled_twin("validation", 0, 64)
    agent = make_learner("hcsac", Setup(config.learner, [twin.settings], 0, twin.scene.device))

    def our_means() -> dict[str, float]:
        metrics = evaluate(held_out, PolicyController(twin.scene, agent.policy), episode_range("validation", 0, 0, 64))
        return {name: values.mean() for name, values in metrics.items()}

    our_means()  # Loads the kernels.
    ours = _race((our_means for _ in Training(agent, [twin], [held_out], 0)), math.inf)
    for name, algorithm, options in (
        ("SAC", SAC, {"gradient_steps": 2}),
        ("PPO", PPO, {"n_steps": 60, "batch_size": 240}),
    ):
        env = Batched(32)
        for episode in range(8):
            env.twin.reset(seed=None if episode else 0)
        model = algorithm("MlpPolicy", env, gamma=0.9, learning_rate=1e-3, seed=0, **options)
        rounds = (partial(validate, model.learn(1920, reset_num_timesteps=False)) for model in repeat(model))
        theirs = _race(rounds, PATIENCE * ours)
        result = f"{theirs / ours:.1f}x" if theirs else f"over {PATIENCE}x: not there by then"
        yield Row("`hcsac` until twice as good as Table 8", "`paper`", f"Stable-Baselines3 {name}", result, "5x")
    torch.set_num_threads(threads)


def default_training(scratch: Path, device: str) -> Iterator[Row]:
    record_traffic()
    brief = ["--set=learner.episodes=1", "--set=learner.updates=1", "--set=learner.validation_episodes=1"]
    measure(*STARTWIN, "train", f"--device={device}", f"--out=compiling-{device}", *brief, cwd=scratch)
    seconds, megabytes = measure(*STARTWIN, "train", f"--device={device}", f"--out=default-{device}", cwd=scratch)
    if device == "cpu":
        yield Row("Memory of a default training", "`urban`", "", f"{megabytes / 1024:.1f} GB", "2 GB")
    else:
        yield Row("A default training", "`urban`", torch.cuda.get_device_name(), f"{seconds:.0f} s", "20 s")
