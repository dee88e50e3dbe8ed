"""How `eval` grows with each size, how soon --help answers, and what a second core gives a study."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import shapely
from timing import STARTWIN, Row, measure, seconds_of, without_traces

from agents.classical.fixed import Beams
from bridge.blockage.rays import Blockage
from bridge.episodes import episode_range
from startwin.config.compose import compose
from startwin.playing.world import open_world, tune_process
from sumo_networks.buildings import Buildings
from sumo_networks.site import Site
from twin.control.controller import evaluate

EPISODES = 2048
TENFOLD = {
    "users": ({"vehicles": {"users": 60}}, EPISODES),
    "elements": ({"surface": {"elements": 640}}, EPISODES),
    "antennas": ({"radio": {"bs_antennas": 10}}, EPISODES),
    "slots": ({"episode": {"slots": 300}}, EPISODES),
    "episodes": ({}, 10 * EPISODES),
}
STUDY = """
preset = "paper"
schemes = ["hcsac"]
seeds = [0, 1]
episodes = 50
"""


def _played(settings: dict, episodes: int) -> tuple[float, float]:
    """Seconds without start-up and recording, and the process's peak memory (Linux)."""
    tune_process(config := compose(settings), large_batches=True)
    with open_world(config) as world:
        twin = world.pooled_twin("test", 0, 16)
    evaluate(twin, beams := Beams(twin.scene), episode_range("test", 0, 0, 1))
    seconds = seconds_of(lambda: evaluate(twin, beams, episode_range("test", 0, 0, episodes)))
    return seconds, float(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def evaluation(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        seconds, memory = fresh.submit(_played, {}, EPISODES).result()
        for name, size in TENFOLD.items():
            longer, larger = fresh.submit(_played, *size).result()
            result = f"{longer / seconds:.1f}x the time, {larger / memory:.1f}x the memory"
            yield Row("Recorded `beams`", f"10 times the {name}", f"{EPISODES:,} usual episodes", result, "10x at most")
    fastest = median(measure(*STARTWIN, "--help", cwd=scratch)[0] for _ in range(5))
    torch_s, _ = measure(STARTWIN[0], "-c", "import torch", cwd=scratch)
    yield Row("`--help`", "", "importing PyTorch", f"{torch_s / fastest:.1f}x")


def buildings(site: Site) -> Iterator[Row]:
    """The site's buildings laid side by side ten times, with rays of a usual length among them."""
    rng, seconds = np.random.default_rng(0), []
    for copies in (1, 1, 10):
        shifts = 1000.0 * np.column_stack(np.divmod(np.arange(copies), 3))
        shapes = [shapely.transform(site.buildings.footprints, lambda xy, by=shift: xy + by) for shift in shifts]
        heights = (np.tile(values, copies) for values in (site.buildings.base_m, site.buildings.top_m))
        ends = rng.uniform((0, 0, 1.5), (500, 500, 40), (2, 200_000, 3))
        ends[..., :2] += rng.choice(shifts, 200_000)
        started = time.perf_counter()
        Blockage(Buildings(np.concatenate(shapes), *heights)).blocks(*ends)
        seconds.append(time.perf_counter() - started)
    result = f"{seconds[2] / seconds[1]:.1f}x the time"
    yield Row("Sorting the walls, then 200,000 rays", "10 times the buildings", "the usual size", result, "10x at most")


def study_jobs(scratch: Path) -> Iterator[Row]:
    """Each records its own traffic, and takes the kernels that earlier commands have compiled."""
    (scratch / "study.toml").write_text(STUDY)
    one, two = (
        measure(
            *STARTWIN,
            *("study", "study.toml", f"--out=study-{jobs}", f"--jobs={jobs}"),
            cwd=scratch,
            variables=without_traces(scratch / f"cache-{jobs}"),
        )[0]
        for jobs in (1, 2)
    )
    yield Row(
        "A study with `--jobs 2`", "two default trainings under `paper`", "`--jobs 1`", f"{one / two:.2f}x", "1.85x"
    )
