"""Whole commands: a second calibration, a long scenario, and a large surface beside the first release."""

import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from timing import STARTWIN, Row, measure

from sumo_networks.programs import program, run_program

ROOT, RELEASE = Path(__file__).parents[1], "a410ab5"
FLOWS = [
    f'<flow id="{way}{row}" from="{start}" to="{end}" end="3600" period="8"/>'
    for row in range(1, 7)
    for way, start, end in (("east", f"A{row}B{row}", f"G{row}H{row}"), ("west", f"H{row}G{row}", f"B{row}A{row}"))
]
SCENARIO = """<configuration>
<net-file value="grid.net.xml"/><route-files value="flows.rou.xml"/><end value="3600"/>
</configuration>"""


def second_evaluation(scratch: Path) -> Iterator[Row]:
    """After its traffic is recorded, so that only the calibration differs."""
    command = (*STARTWIN, "eval", "lyapunov", "--episodes=3", "--traffic=recorded")
    cache = {"STARTWIN_CACHE": str(scratch / "second")}
    measure(*command, "--set=optimiser.steps=1", cwd=scratch, variables=cache)
    first, second = (measure(*command, cwd=scratch, variables=cache)[0] for _ in range(2))
    yield Row("A second `eval lyapunov`", "3 episodes", "the first", f"{first / second:.1f}x", "no calibration")


def long_scenario(scratch: Path) -> Iterator[Row]:
    """An hour on a grid of 8 by 8 junctions. Seed 0 needs only its first minutes, and seed 100 all of it."""
    run_program("netgenerate", "--grid", "--grid.number=8", "--grid.length=200", "-o", "grid.net.xml", cwd=scratch)
    (scratch / "flows.rou.xml").write_text(f"<routes>{''.join(FLOWS)}</routes>")
    (scratch / "hour.sumocfg").write_text(SCENARIO)
    measure(*STARTWIN, "site", "build", "hour.sumocfg", "--out=hour", cwd=scratch)
    alone, _ = measure(program("sumo"), "-c", "hour.sumocfg", "--no-step-log", cwd=scratch)
    for seed in (0, 100):
        ours, _ = measure(*STARTWIN, "eval", "beams", "--site=hour", "--episodes=3", f"--seed={seed}", cwd=scratch)
        result = f"{ours / alone:.1f} times its time"
        yield Row(
            "The first `eval` on an hour's scenario", f"3 episodes of seed {seed}", "SUMO alone", result, "1.3 at most"
        )


def large_surface(scratch: Path) -> Iterator[Row]:
    """Each for the second time, so that its kernels are compiled."""
    subprocess.run(["git", "archive", RELEASE, f"--output={scratch / 'release.tar'}"], cwd=ROOT, check=True)
    with tarfile.open(scratch / "release.tar") as archive:
        archive.extractall(scratch / "release", filter="data")
    seconds = [
        measure(
            *(sys.executable, "-m", "startwin", "map", "beams", "--preset=3gpp", f"--set=surface.elements={elements}"),
            f"--out={scratch / f'{folder.name}-{elements}.png'}",
            cwd=folder,
        )[0]
        for folder in (scratch / "release", ROOT)
        for elements in (4, 4096)
    ]
    yield Row("`map`", "4,096 elements", "the first release", f"{seconds[1] / seconds[3]:.1f}x", "5x")
