"""How `eval` grows with each size, how soon --help answers, and what a second core gives a study."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import shapely
from timing import STARTWIN, Row, measure

from bridge.blockage.rays import Blockage
from sumo_networks.buildings import Buildings
from sumo_networks.site import Site

TENFOLD = {
    "users": "--set=vehicles.users=60",
    "elements": "--set=surface.elements=640",
    "antennas": "--set=radio.bs_antennas=10",
    "slots": "--set=episode.slots=300",
    "episodes": "--episodes=1000",
}
STUDY = """
schemes = ["hcsac"]
seeds = [0, 1]
episodes = 50
set.learner = { episodes = 640, updates = 1800, validation_episodes = 48, validations = 2 }
"""


def evaluation(scratch: Path) -> Iterator[Row]:
    """The whole command, for the second time, so that its traffic is recorded."""

    def second_time(*more: str) -> tuple[float, float]:
        return [measure(*STARTWIN, "eval", "beams", "--traffic=recorded", *more, cwd=scratch) for _ in range(2)][1]

    seconds, megabytes = second_time()
    for name, option in TENFOLD.items():
        longer, larger = second_time(option)
        result = f"{longer / seconds:.1f}x the time, {larger / megabytes:.1f}x the memory"
        yield Row("`eval beams`, recorded", f"10 times the {name}", "the usual size", result, "10x at most")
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
    """Each from an empty cache."""
    (scratch / "study.toml").write_text(STUDY)
    one, two = (
        measure(
            *STARTWIN,
            *("study", "study.toml", f"--out=study-{jobs}", f"--jobs={jobs}"),
            cwd=scratch,
            variables={"STARTWIN_CACHE": str(scratch / f"cache-{jobs}")},
        )[0]
        for jobs in (1, 2)
    )
    yield Row("A study with `--jobs 2`", "two short trainings", "`--jobs 1`", f"{one / two:.2f}x", "1.85x")
