"""The commands that train, and report on training: demo, train, study and report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from startwin.cli import options as shared
from startwin.runs import RUN_FILE
from startwin_core.errors import InputError
from startwin_core.storage import require_unused


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/demo, or the next free name.")] = None,
    gui: shared.Gui = False,
) -> None:
    """Train briefly, run in lockstep with SUMO, compare with the baselines and write a report."""
    from startwin.demo import run_demo

    run_demo(out, gui)


def train(
    out: Annotated[Path, Option(metavar="RUN", help="The folder to make.")],
    preset: shared.Preset = None,
    config_file: shared.ConfigFile = None,
    sites: Annotated[
        list[str] | None, Option("--site", metavar="SITE", help="Repeat it to train on several sites.")
    ] = None,
    seed: shared.Seed = None,
    sets: shared.Sets = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=LOW:HIGH", help="Train over a range. Repeatable.")] = None,
    agent: Annotated[
        str | None,
        Option(metavar="NAME", help="hcsac (the default), sac, ppo, ddpg, hcsac-paper, ... or your FILE.py:Class."),
    ] = None,
    traffic: Annotated[
        shared.TrafficKind | None, Option(help="Many recorded episodes at once (the default), or one in lockstep.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="cpu (the default) or cuda.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, if there is one.")] = False,
) -> None:
    """Train a controller, and keep its best policy by validation."""
    from startwin.config.compose import ConfigRequest, parse_range

    begun = (out / RUN_FILE).is_file()
    if begun and not resume:
        raise InputError(f"{out} already exists. Add --resume to go on with it, or choose another name.")
    first, others = (sites[0], sites[1:]) if sites else (None, [])
    request = ConfigRequest(preset, config_file, first, seed, sets or ())
    more = {"agent": agent, "more_sites": others or None, "vary": dict(map(parse_range, vary or ()))}
    if not begun:  # Refuse a mistake before PyTorch loads.
        require_unused(out)
        request.resolve(None, False, **more)
    from agents.registry import idle_learner_settings, is_own
    from startwin.config.refusals import refuse_idle
    from startwin.playing.world import tune_process
    from startwin.runs import training
    from startwin.runs.folder import Run
    from startwin.text.tables import print_training
    from startwin.text.terminal import tell

    run = Run.open(out) if begun else None
    config = request.resolve(run.scenario if run else None, begun, **more)
    kind = traffic.value if traffic else run.traffic if run else "recorded"
    if not begun:
        idle = idle_learner_settings(config.agent, lockstep=kind == "live")
        refuse_idle({key: need for key, need in idle.items() if key in request.typed} | config.idle(config.vary))
    tune_process(config, large_batches=config.agent == "hcsac-paper", live=kind == "live")
    try:
        print_training(training.train(config, out, kind, device or (run.device if run else "cpu"), resumed=run))
    except KeyboardInterrupt:
        if not is_own(config.agent):
            tell("Stopped. To go on from the last checkpoint, run the same command with --resume.")
        raise


def study(
    name: Annotated[str, Argument(metavar="paper|realism|FILE.toml", help="A shipped study, or your own.")],
    out: Annotated[Path, Option(metavar="DIR", help="Its folder. Run it again to resume.")],
    quick: Annotated[bool, Option("--quick", help="A smoke run: one seed and token budgets.")] = False,
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Local processes. Default: one for each core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")] = None,
    device: shared.Device = "cpu",
) -> None:
    """Train and evaluate many schemes, seeds and sweep points, and write tables and figures."""
    from startwin.studies.runner import run_study

    if not run_study(name, out, quick, jobs, scheduler, device):
        raise Exit(1)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's or a study's folder.")],
    episodes: Annotated[
        int, Option(metavar="N", min=2, max=100_000, help="Test episodes in a run's comparison.")
    ] = 100,
    sets: shared.Sets = None,
) -> None:
    """Write report.html, one page that works offline."""
    if (folder / "study.json").is_file():
        if sets:
            raise InputError("A study's report shows its stored results, so --set cannot act. Edit the study's file.")
        from startwin.studies.outputs.files import write_outputs

        print(write_outputs(folder))
    else:
        from startwin.report.run_page import report_run

        print(report_run(folder, episodes, sets or ()))
