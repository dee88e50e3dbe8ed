"""Whole commands: a second calibration, a long scenario, and a large surface beside the first release."""

from collections.abc import Iterator
from pathlib import Path

from timing import ROOT, STARTWIN, Row, first_release, measure, without_traces

from sumo_networks.programs import program, run_program

JUNCTIONS = "ABCDEFGHIJKLMNOP"
FLOWS = [
    f'<flow id="{way}{row}" from="{start}" to="{end}" end="3600" period="6"/>'
    for row in range(1, len(JUNCTIONS) - 1)
    for way, start, end in (("east", f"A{row}B{row}", f"O{row}P{row}"), ("west", f"P{row}O{row}", f"B{row}A{row}"))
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
    """An hour on a grid of 16 by 16 junctions. Seed 0 needs only its first minutes, and seed 100 all of it."""
    run_program(
        "netgenerate",
        "--grid",
        f"--grid.number={len(JUNCTIONS)}",
        "--grid.length=200",
        "-o",
        "grid.net.xml",
        cwd=scratch,
    )
    (scratch / "flows.rou.xml").write_text(f"<routes>{''.join(FLOWS)}</routes>")
    (scratch / "hour.sumocfg").write_text(SCENARIO)
    measure(*STARTWIN, "site", "build", "hour.sumocfg", "--out=hour", cwd=scratch)
    alone, _ = measure(program("sumo"), "-c", "hour.sumocfg", "--no-step-log", cwd=scratch)
    for seed, traffic in ((0, "live"), (100, "live"), (100, "recorded")):
        cache = without_traces(scratch / f"{traffic}-{seed}")
        options = "--site=hour", "--episodes=3", f"--seed={seed}", f"--traffic={traffic}"
        ours, _ = measure(*STARTWIN, "eval", "beams", *options, cwd=scratch, variables=cache)
        size, result = f"3 {traffic} episodes of seed {seed}", f"{ours / alone:.2f} times its time"
        yield Row("The first `eval` on an hour's scenario", size, "SUMO alone", result, "1.3 at most")


def large_surface(scratch: Path) -> Iterator[Row]:
    """A run with 4 elements goes first, so that the kernels are compiled and the traffic is recorded."""
    seconds: dict[str, list[float]] = {"map": [], "report": []}
    brief = [f"--set=learner.{name}=1" for name in ("episodes", "updates", "validation_episodes", "validations")]
    for folder in (first_release(scratch), ROOT):
        run = scratch / f"large-{folder.name}"
        measure(*STARTWIN, "train", "--preset=3gpp", "--set=surface.elements=4", *brief, f"--out={run}", cwd=folder)
        for name, command in (("map", ("beams", "--preset=3gpp", f"--out={run}/map.png")), ("report", (run,))):
            measure(*STARTWIN, name, *command, "--set=surface.elements=4", cwd=folder)
            (run / "map.png").unlink(missing_ok=True)
            seconds[name].append(measure(*STARTWIN, name, *command, "--set=surface.elements=4096", cwd=folder)[0])
    for name, (theirs, ours) in seconds.items():
        yield Row(f"`{name}`", "4,096 elements", "the first release", f"{theirs / ours:.1f}x", "5x")
