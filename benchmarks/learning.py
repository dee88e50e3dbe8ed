"""Whole trainings, each beside its peer."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from timing import STARTWIN, Row, measure

from startwin.config import compose
from startwin.world import open_world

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


def good_enough(means: dict[str, float]) -> bool:
    higher, lower = ("secrecy_mbps", "ssr"), ("delay_slots", "sop")
    return all(means[name] >= TWICE_TABLE_8[name] for name in higher) and all(
        means[name] <= TWICE_TABLE_8[name] for name in lower
    )


def _our_seconds(scratch: Path) -> float:
    """From the command's start until a validation of the default training is good enough."""
    record, started = scratch / "soon/run.json", time.perf_counter()
    with subprocess.Popen([*STARTWIN, "train", "--preset=paper", f"--out={record.parent}"]) as process:
        while process.poll() is None:
            history = json.loads(record.read_text())["history"] if record.exists() else []
            if any(good_enough(row["validation"]) for row in history if "validation" in row):
                process.terminate()
                return time.perf_counter() - started
            time.sleep(0.1)
    raise SystemExit("hcsac never became twice as good as Table 8.")


def time_to_target(scratch: Path) -> Iterator[Row]:
    """The peers' clocks stop for their validations, and leave out their start-up and their recordings."""
    from sb3_peer import Batched, validate
    from stable_baselines3 import PPO, SAC

    record_traffic()
    ours = _our_seconds(scratch)
    shared = {"gamma": 0.9, "learning_rate": 1e-3, "seed": 0}
    for name, algorithm, options in (
        ("SAC", SAC, {"gradient_steps": 2}),
        ("PPO", PPO, {"n_steps": 60, "batch_size": 256}),
    ):
        env = Batched(32)
        for episode in range(8):
            env.twin.reset(seed=None if episode else 0)
        model, seconds, means = algorithm("MlpPolicy", env, **options, **shared), 0.0, {}
        while seconds < PATIENCE * ours and not (means and good_enough(means)):
            started = time.perf_counter()
            model.learn(7680, reset_num_timesteps=False)
            seconds += time.perf_counter() - started
            means = validate(model)
        print(f"ours {ours:.0f} s; {name} {seconds:.0f} s, {model.num_timesteps} slots: {means}", file=sys.stderr)
        result = f"{seconds / ours:.1f}x" if good_enough(means) else f"over {PATIENCE}x: it never got there"
        yield Row("`hcsac` until twice as good as Table 8", "`paper`", f"Stable-Baselines3 {name}", result, "5x")


def default_training(scratch: Path, device: str) -> Iterator[Row]:
    record_traffic()
    brief = ["--set=learner.episodes=1", "--set=learner.updates=1", "--set=learner.validation_episodes=1"]
    measure(*STARTWIN, "train", f"--device={device}", f"--out=compiling-{device}", *brief, cwd=scratch)
    seconds, megabytes = measure(*STARTWIN, "train", f"--device={device}", f"--out=default-{device}", cwd=scratch)
    if device == "cpu":
        yield Row("Memory of a default training", "`urban`", "", f"{megabytes / 1024:.1f} GB", "2 GB")
    else:
        yield Row("A default training", "`urban`", torch.cuda.get_device_name(), f"{seconds:.0f} s", "30 s")
